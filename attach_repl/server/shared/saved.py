"""Where an app's recordings are saved, so that they outlast a reload, and when they are removed.

Each app has a folder in the private folder. The server writes it; both ends remove it.
"""

from __future__ import annotations

import posix
import time

from . import unix

_ALL = b"/recorded"
LONGEST = 24 * 3600  # seconds
_PRIME = 2**64 - 59


def folder_of(root: bytes, cwd: str, commands: list[list[str]]) -> bytes:
    """All workers of an app have the same folder and outermost supervisor, before and after a
    reload. `commands` are those of the dev rule's facts."""
    host = posix.uname().nodename if unix.LINUX else ""  # a Mac's follows its network
    identity = "\0".join([host, cwd, *commands[-1]])
    # A checksum that needs no import. Only the user's own apps compete for these names.
    number = int.from_bytes(identity.encode("utf-8", "replace"), "big") % _PRIME
    return b"%s%s/%x" % (root, _ALL, number)


def names_in(folder: bytes) -> list[bytes]:
    try:
        return posix.listdir(folder)
    except OSError:
        return []


def create(folder: bytes) -> None:
    for path in (folder.rpartition(b"/")[0], folder):
        try:
            posix.mkdir(path, 0o700)
        except FileExistsError:
            pass


def open_file(path: bytes, flags: int) -> int:
    return posix.open(path, flags | posix.O_CREAT | posix.O_NOFOLLOW | posix.O_NONBLOCK, 0o600)


def remove(folder: bytes, older_than: float = float("inf")) -> None:
    """Its files that were last written before that time, and then the folder if it is empty."""
    try:
        for name in names_in(folder):
            path = b"%s/%s" % (folder, name)
            if min(posix.lstat(path).st_mtime, begun(name)) < older_than:
                unix.remove(path)
        posix.rmdir(folder)
    except OSError:  # it is in use, or another process has removed it
        pass


def begun(name: bytes) -> float:
    """A file that is appended to has the time of its first record at the end of its name."""
    stamp = name.removesuffix(b".jsonl").rpartition(b"-")[2]
    return int(stamp) / 1e9 if stamp.isdigit() else float("inf")


def sweep(root: bytes) -> None:
    """Remove what is a day old, of every app."""
    for name in names_in(root + _ALL):
        remove(b"%s%s/%s" % (root, _ALL, name), time.time() - LONGEST)
