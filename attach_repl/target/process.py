"""One process as seen from outside. Each fact is read when first asked for, and then kept.

A fact that cannot be read, because the process is gone or private, is empty.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from functools import cached_property

import psutil

from ..server.shared import commands, proc, unix
from . import sockets

TYPE_CHECKING = False  # importing `typing` would add a tenth to a call by port
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")

LINUX = sys.platform == "linux"


class Process:
    def __init__(self, pid: int, table: Table) -> None:
        """Raises ProcessLookupError."""
        self.pid = pid
        self.table = table
        try:
            self._process = psutil.Process(pid)
        except psutil.Error:
            raise ProcessLookupError(pid) from None

    def _ask(self, question: Callable[[], T], otherwise: T) -> T:
        try:
            return question()
        except (psutil.Error, OSError):
            return otherwise

    @cached_property
    def uids(self) -> tuple[int, ...]:
        """Real, effective and saved."""
        return self._ask(lambda: tuple(self._process.uids()), ())

    @property
    def uid(self) -> int:
        return self.uids[0] if self.uids else -1

    @cached_property
    def started(self) -> int:
        """With the pid, its identity. Ticks since boot do not move when the clock is set."""
        if LINUX:
            return proc.Stat(self.pid).started
        return int(self._ask(self._process.create_time, 0.0) * 100)

    def age(self) -> float:
        if sys.platform == "linux":
            return proc.age(self.started)
        else:
            return time.time() - self.started / 100

    @staticmethod
    def is_alive(pid: int, started: int | None) -> bool:
        process = Table().get(pid) if pid < 2**31 else None
        return bool(process and not process.is_gone() and started in (None, process.started))

    def is_gone(self) -> bool:
        """Dead, a zombie, or so far into its exit that it has no memory left."""
        dead = (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
        if self._ask(self._process.status, psutil.STATUS_DEAD) in dead:
            return True
        return LINUX and proc.Stat(self.pid).is_exiting

    def is_running(self) -> bool:
        """Is any of its threads at work, as opposed to waiting?"""
        if not LINUX:
            return self._ask(self._process.status, "") == psutil.STATUS_RUNNING
        threads = (proc.thread(self.pid, tid) for tid in proc.threads(self.pid))
        return any(proc.Stat(thread).state in ("R", "D") for thread in threads)

    @cached_property
    def thread_group(self) -> int:
        """Linux lets a thread's id pass for a PID."""
        found = unix.read(f"/proc/{self.pid}/status").partition(b"\nTgid:")[2].split()
        return int(found[0]) if found else self.pid

    @cached_property
    def command(self) -> list[str]:
        return self._ask(self._process.cmdline, [])

    @cached_property
    def program(self) -> str:
        return commands.program(self.command)[0]

    @cached_property
    def arguments(self) -> list[str]:
        return commands.program(self.command)[1]

    @cached_property
    def environ(self) -> dict[str, str]:
        """As it was at the start, unless the process has overwritten it with a title."""
        return self._ask(self._process.environ, {})

    @cached_property
    def exe(self) -> str:
        return self._ask(self._process.exe, "")

    @cached_property
    def cwd(self) -> str:
        return self._ask(self._process.cwd, "")

    @cached_property
    def script(self) -> str:
        """The file that it was told to run, if any."""
        path = commands.script(self.command)
        return os.path.normpath(os.path.join(self.cwd, path)) if path.endswith(".py") else ""

    @cached_property
    def has_terminal(self) -> bool:
        if LINUX:  # psutil would stat every terminal in /dev to find its name
            return proc.Stat(self.pid).has_terminal
        return self._ask(self._process.terminal, None) is not None

    @cached_property
    def python(self) -> str:
        """By file names alone: "3.14t", "pypy", "?" for some Python, or empty for none."""
        if version := _version(os.path.basename(self.exe or "".join(self.command[:1]))):
            if version != "?" or not LINUX:
                return version
        try:
            with open(f"/proc/{self.pid}/maps", errors="replace") as file:
                maps = file.read()
        except OSError:
            return version
        if "/libpython" in maps:
            return _version("python" + maps.partition("/libpython")[2].partition(".so")[0])
        tag = maps.partition(".cpython-3")[2].partition("-")[0]
        return f"3.{tag}" if tag else version

    @cached_property
    def parent(self) -> Process | None:
        return self.table.get(self._ask(self._process.ppid, 0))

    @property
    def ancestors(self) -> list[Process]:
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @cached_property
    def children(self) -> list[Process]:
        tasks = f"/proc/{self.pid}/task"
        if os.path.exists(f"{tasks}/{self.pid}/children"):  # psutil would read every process
            tids: list[str] = self._ask(lambda: os.listdir(tasks), [])
            pids = [int(pid) for t in tids for pid in unix.read(f"{tasks}/{t}/children").split()]
        else:
            pids = [other.pid for other in self.table.everyone if other.parent is self]
        return [child for child in map(self.table.get, pids) if child and not child.is_gone()]

    @cached_property
    def listeners(self) -> set[tuple[str, int]]:
        """The addresses and ports on which it holds a listening TCP socket."""
        if LINUX:
            return self.table.sockets.held_by(self.pid)
        found: list[Any] = self._ask(lambda: self._process.net_connections("tcp"), [])
        return {
            (one.laddr[0], one.laddr[1]) for one in found if one.status == "LISTEN" and one.laddr
        }

    def holds_socket_in(self, folder: str) -> bool:
        found: list[Any] = self._ask(lambda: self._process.net_connections("unix"), [])
        return any(str(one.laddr) == f"{folder}/{self.pid}.sock" for one in found)

    @cached_property
    def units(self) -> list[str]:
        """The systemd services and scopes that it is in, outermost first."""
        lines = unix.read(f"/proc/{self.pid}/cgroup").decode(errors="replace").splitlines()
        path = next((line for line in lines if line.startswith("0::") or "=systemd:" in line), "")
        return [part for part in path.split("/") if part.endswith((".service", ".scope"))]


def _version(name: str) -> str:
    name = name.lower()
    if name.startswith("pypy"):
        return "pypy"
    if name == "uwsgi":  # it may have Python linked in, and no file to show for that
        return "?"
    if not name.startswith("python"):
        return ""
    major, _, rest = name.removeprefix("python").partition(".")
    minor = rest[: len(rest) - len(rest.lstrip("0123456789"))]
    return f"{major}.{minor}" + "t" * rest.startswith(f"{minor}t") if minor else "?"


class Table:
    """The processes at about one moment: each is read once."""

    def __init__(self) -> None:
        self.sockets = sockets.Listening()
        self._known: dict[int, Process | None] = {}

    def get(self, pid: int) -> Process | None:
        if pid not in self._known:
            try:
                self._known[pid] = Process(pid, self) if pid > 0 else None
            except ProcessLookupError:
                self._known[pid] = None
        return self._known[pid]

    @cached_property
    def everyone(self) -> list[Process]:
        return [process for process in map(self.get, filter(_has_code, psutil.pids())) if process]


def _has_code(pid: int) -> bool:
    """False for Linux's kernel threads, which are most of its processes, and for zombies."""
    try:
        return not LINUX or bool(os.readlink(f"/proc/{pid}/exe"))
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
