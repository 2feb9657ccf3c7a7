"""What the host sends into a container: the stub, and our package if the stub asks for it."""

from __future__ import annotations

import binascii
import marshal
import os

from .frames import MARSHAL_FORMAT

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))
_LEFT_OUT = ("cli", "__pycache__")


def _sources() -> dict[str, str]:
    """The path of each file to send, by its name in the archive."""
    found = {}
    for folder, below, names in os.walk(_PACKAGE):
        below[:] = [name for name in below if name not in _LEFT_OUT]
        for name in names:
            if not name.startswith("."):  # an editor's lock is no source
                found[f"attach_repl{folder.removeprefix(_PACKAGE)}/{name}"] = f"{folder}/{name}"
    return found


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def stub(pid: int, facts: dict[str, object]) -> bytes:
    """The stub's source. The copy's name comes from our files' sizes and times, for speed."""
    states = {name: os.stat(path) for name, path in _sources().items()}
    listing = sorted((name, one.st_size, one.st_ctime_ns) for name, one in states.items())
    digest = f"{binascii.crc32(ascii(listing).encode()):08x}"
    return _read(f"{_HERE}/stub.py") + f"\nstart({digest!a}, {pid}, {facts!a})\n".encode()


def package() -> bytes:
    return marshal.dumps({name: _read(path) for name, path in _sources().items()}, MARSHAL_FORMAT)
