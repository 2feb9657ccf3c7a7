"""Find exported symbols in a 64-bit ELF image that a process has loaded.

It reads the process's memory and not the file, which may be deleted, replaced or in another
namespace. Whatever the bytes are, a look-up takes bounded time and raises only `BadImage`.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOAD, _DYNAMIC, _GNU_EH_FRAME = 1, 2, 0x6474E550
_EXECUTABLE = 1
_HASH, _STRTAB, _SYMTAB, _GNU_HASH = 4, 5, 6, 0x6FFFFEF5
_MAX_CHAIN = 1000


class BadImage(Exception):
    """It is no dynamically linked, little-endian, 64-bit ELF image."""


class Image:
    def __init__(self, read: Callable[[int, int], bytes], base: int) -> None:
        """`read(address, size)` may give fewer bytes, or raise OSError."""
        self._read = read
        magic, table, count = self._unpack("<6s26xQ16xH", base)
        if magic != b"\x7fELF\x02\x01" or count > 64:
            raise BadImage
        segments = [self._unpack("<II8xQ16xQ", base + table + 56 * i) for i in range(count)]
        loads = [segment for segment in segments if segment[0] == _LOAD]
        dynamic = [segment for segment in segments if segment[0] == _DYNAMIC]
        if not (loads and dynamic):
            raise BadImage
        self._bias = base - (loads[0][2] & ~0xFFF)
        self.extent = range(base, self._bias + max(start + size for _, _, start, size in loads))
        tables = [start for kind, _, start, _ in segments if kind == _GNU_EH_FRAME]
        self.frame_table = self._bias + tables[0] if tables else 0  # for unwinding
        self.code = [
            range(self._bias + start, self._bias + start + size)
            for _, flags, start, size in loads
            if flags & _EXECUTABLE
        ]
        _, _, start, size = dynamic[0]
        entries = self._unpack(f"<{min(size // 16, 512) * 2}Q", self._bias + start)
        # glibc relocates these addresses in place, and other loaders do not.
        self._tables = {
            tag: value if value >= base else value + self._bias
            for tag, value in zip(entries[::2], entries[1::2], strict=True)
        }
        if not (
            {_STRTAB, _SYMTAB} <= self._tables.keys() and {_HASH, _GNU_HASH} & self._tables.keys()
        ):
            raise BadImage

    def _unpack(self, layout: str, address: int) -> tuple[Any, ...]:
        try:
            return struct.unpack(layout, self._read(address, struct.calcsize(layout)))
        except (struct.error, OSError, OverflowError):
            raise BadImage from None

    def find(self, name: str) -> range | None:
        """The addresses that the symbol covers, if this image defines it."""
        wanted = name.encode() + b"\0"
        chain = self._gnu_chain if _GNU_HASH in self._tables else self._sysv_chain
        for index, _ in zip(chain(wanted[:-1]), range(_MAX_CHAIN), strict=False):
            at, section, value, size = self._unpack("<I2xHQQ", self._tables[_SYMTAB] + 24 * index)
            found = self._unpack(f"{len(wanted)}s", self._tables[_STRTAB] + at)[0]
            if section and found == wanted:
                return range(self._bias + value, self._bias + value + max(size, 1))
        return None

    def _gnu_chain(self, name: bytes) -> Iterator[int]:
        code = 5381
        for byte in name:
            code = (code * 33 + byte) & 0xFFFFFFFF
        table = self._tables[_GNU_HASH]
        count, first, bloom_words = self._unpack("<III", table)
        buckets = table + 16 + 8 * bloom_words
        (index,) = self._unpack("<I", buckets + 4 * (code % max(count, 1)))
        while index >= max(first, 1):
            yield index
            if self._unpack("<I", buckets + 4 * (count + index - first))[0] & 1:
                return
            index += 1

    def _sysv_chain(self, name: bytes) -> Iterator[int]:
        code = 0
        for byte in name:
            code = (code << 4) + byte
            code = (code ^ (code >> 24 & 0xF0)) & 0x0FFFFFFF
        table = self._tables[_HASH]
        (count,) = self._unpack("<I", table)
        (index,) = self._unpack("<I", table + 8 + 4 * (code % max(count, 1)))
        while index:
            yield index
            (index,) = self._unpack("<I", table + 8 + 4 * (count + index))
