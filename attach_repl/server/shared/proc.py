"""Small facts from Linux's /proc. Elsewhere, and for a process that is gone, they are empty."""

from __future__ import annotations

import os

from . import unix


def status(pid: int | str, field: str) -> str:
    text = unix.read(f"/proc/{pid}/status").decode(errors="replace")
    return text.partition(f"\n{field}:")[2].partition("\n")[0].strip()


def soft_limit(pid: int, name: str) -> int:
    words = unix.read(f"/proc/{pid}/limits").decode().partition(name)[2].split()
    return int(words[0]) if words and words[0].isdigit() else 1 << 62


def _numbers(folder: str) -> set[int]:
    try:
        return set(map(int, os.listdir(folder)))
    except OSError:
        return set()


def threads(pid: int) -> set[int]:
    return _numbers(f"/proc/{pid}/task")


def free_descriptors(pid: int) -> int:
    limit = soft_limit(pid, "Max open files")
    return limit - sum(fd < limit for fd in _numbers(f"/proc/{pid}/fd"))


def is_stopped(pid: int) -> bool:
    return status(pid, "State").startswith("T")


def tracer(pid: int) -> int:
    return int(status(pid, "TracerPid") or 0)


def is_alive(pid: int) -> bool:
    if os.path.exists("/proc/self/status"):
        return status(pid, "State")[:1] not in ("", "Z", "X")
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True


def sees(pid: int, path: str) -> bool:
    """Does that path lead to the same file for the process as for us?"""
    try:
        return os.path.samestat(os.stat(f"/proc/{pid}/root{os.path.realpath(path)}"), os.stat(path))
    except OSError:
        return not os.path.exists(f"/proc/{pid}/root")
