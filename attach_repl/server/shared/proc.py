"""The one reader of Linux's /proc. Elsewhere, and for a process that is gone, its facts are empty.

A `pid` may also be "self", or a thread as `thread(pid, tid)` names it.
"""

from __future__ import annotations

import posix
import time

from . import unix

_NO_LIMIT = 1 << 62
_EXITING = 0x4  # PF_EXITING, among a task's flags


def thread(pid: int | str, tid: int) -> str:
    return f"{pid}/task/{tid}"


def read(pid: int | str, name: str) -> str:
    """The start of one of the process's files."""
    return unix.read(f"/proc/{pid}/{name}").decode("utf-8", "replace")


def status(pid: int | str, field: str) -> str:
    return read(pid, "status").partition(f"\n{field}:")[2].partition("\n")[0].strip()


def signal_set(pid: int | str, field: str) -> set[int]:
    """The signals of a field of `status`, such as SigBlk or SigCgt."""
    bits = int(status(pid, field) or "0", 16)
    return {number + 1 for number in range(bits.bit_length()) if bits >> number & 1}


class Stat:
    """The fields of /proc/PID/stat that we use."""

    def __init__(self, pid: int | str) -> None:
        fields = read(pid, "stat").rpartition(")")[2].split()
        self.state = fields[0] if fields else ""
        self.has_terminal = bool(fields) and fields[4] != "0"
        self.is_exiting = not fields or bool(int(fields[6]) & _EXITING)
        self.started = int(fields[19]) if fields else 0  # in clock ticks since boot


def age(started: int) -> float:
    """The seconds since `Stat.started`. Only Linux has that clock."""
    uptime = time.clock_gettime(vars(time)["CLOCK_BOOTTIME"])
    return uptime - started / posix.sysconf("SC_CLK_TCK")


def soft_limit(pid: int, name: str) -> int:
    words = read(pid, "limits").partition(name)[2].split()
    return int(words[0]) if words and words[0].isdigit() else _NO_LIMIT


def _numbers(folder: str) -> set[int]:
    try:
        return set(map(int, posix.listdir(folder)))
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
    if posix.access("/proc/self/status", posix.F_OK):
        return status(pid, "State")[:1] not in ("", "Z", "X")
    try:
        posix.getpgid(pid)
    except ProcessLookupError:
        return False
    return True


def sees(pid: int, path: str) -> bool:
    """Does that path lead to the same file for the process as for us?"""
    import os

    try:
        return os.path.samestat(os.stat(f"/proc/{pid}/root{os.path.realpath(path)}"), os.stat(path))
    except OSError:
        return not os.path.exists(f"/proc/{pid}/root")
