"""A Linux process's memory and the images loaded in it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from . import elf


class Memory:
    """Bound to the address space that the process had when it was opened.

    After an exec, reads and writes come back empty; so an address found here can never be used in
    the new program. Raises PermissionError where the system denies ptrace.
    """

    def __init__(self, pid: int) -> None:
        self._fd = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        self.pid = pid

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._fd, size, address)

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._fd, data, address) != len(data):
            raise ProcessLookupError

    def maps(self) -> list[tuple[range, str, int, str]]:
        """Each mapping's addresses, permissions, file offset and path."""
        found = []
        with open(f"/proc/{self.pid}/maps", errors="surrogateescape") as file:
            for line in file:
                span, permissions, offset, _, _, *path = line.rstrip("\n").split(None, 5)
                start, end = span.split("-")
                addresses = range(int(start, 16), int(end, 16))
                found.append((addresses, permissions, int(offset, 16), "".join(path)))
        return found

    def images(self, *prefixes: str) -> Iterator[tuple[str, elf.Image]]:
        """The executable, and the libraries whose names begin so, each with its path."""
        exe = os.readlink(f"/proc/{self.pid}/exe")
        maps = self.maps()
        code = [addresses for addresses, permissions, _, _ in maps if "x" in permissions]
        for addresses, _, offset, path in maps:
            if offset == 0 and (path == exe or os.path.basename(path).startswith(prefixes)):
                try:
                    image = elf.Image(self.read, addresses.start)
                except elf.BadImage:
                    continue
                # The app may also have mapped the file as mere data.
                if image.code and any(image.code[0].start in mapped for mapped in code):
                    yield path, image
