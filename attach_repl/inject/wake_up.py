"""A way in: the wake-up of `linux/`, which reaches an idle process too.

Where there is a `sys.remote_exec`, that goes first, and a busy process is then never stopped.
"""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress

from ..errors import Failure, Kind
from ..server.shared import proc
from . import advice, files, remote_exec
from .interpreter import Interpreter
from .linux import Unsupported, elf
from .linux.memory import Memory
from .way import Closed, Denied, Way

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .linux.wake import Waker

_BUSY_FIRES_WITHIN = 0.02
_PENDING_FOR = 0.1
_WAKE_UPS = 40  # an interpreter that is still starting ignores them
_CLAIMS = 3  # wake-ups that try to claim the pending script
_TRACER_LEAVES_WITHIN = 0.5  # if it is another client
_REFUSED = (
    "process {pid} refused to run our bootstrap, most likely through an audit hook "
    "(sys.addaudithook) that forbids `compile` or `open`. Turn that hook off in development."
)
_RESTARTED = "process {pid} restarted itself (exec) before it was reached. No code ran. Try again."


class WakeUp(Way):
    summary = "Through ptrace, whether the app is idle or busy."

    def __init__(self, python: Interpreter, stack: ExitStack) -> None:
        """`stack` closes what this opens."""
        self._python = python
        self._pid = pid = python.pid
        self._armed = False
        self._flag = 0  # where the target notes that the script is pending, if we found that
        self._woken = False
        if not python.readable:
            raise Denied
        if not advice.can_wake():
            raise Closed(advice.UNTESTED)
        if advice.ptrace_is_filtered() or _stays_traced(pid):
            raise Denied

        from .linux.wake import Waker

        try:
            self._memory = stack.enter_context(Memory(pid))
            self._waker: Waker = Waker(self._memory)
        except Unsupported as unsupported:
            raise Closed(str(unsupported)) from None
        except (OSError, elf.BadImage) as error:
            advice.check_alive(pid)
            raise Closed(f"its memory could not be read ({error!r})") from None

    def deliver(self, bootstrap: files.Bootstrap, deadline: float) -> str:
        self._bootstrap = bootstrap
        try:
            remote_exec.arm(self._python, bootstrap)
        except Closed:
            pass  # the wake-up can do without it
        else:
            self._armed = True
            self._flag = self._waker.pending_flag(os.fsencode(bootstrap.path))
        try:
            report = self._wait(deadline)
        except BaseException:
            self._disarm()
            raise
        # Whoever ran it has cleared the flag, unless the wake-up did not know where that is.
        self._bootstrap.may_fire = self._armed and self._woken and not self._flag
        return report

    def obstacle(self, is_busy: bool) -> str:
        if is_busy and self._python.has_remote_exec:
            return ""
        with suppress(Unsupported, OSError):
            if not self._waker.has_a_thread_to_stop():
                return self._why_late(under_way=False, broken=None)
        return ""

    def interrupt_wait(self) -> None:
        with suppress(Unsupported, OSError):
            self._waker.run_pending_calls()

    def _disarm(self) -> None:
        """A script that is pending when Ctrl-C arrives would take the app's KeyboardInterrupt."""
        try:
            if self._flag and any(self._memory.read(self._flag, 4)):
                self._memory.write(self._flag, bytes(4))
                self._armed, self._flag = False, 0
        except OSError:
            pass

    def _wait(self, deadline: float) -> str:
        pid = self._pid
        script, ticket = self._bootstrap.path, self._bootstrap.ticket
        began = time.monotonic()
        busy = self._armed and proc.status(pid, "State").startswith("R")
        pause = _BUSY_FIRES_WITHIN if busy else 0.0
        before: set[int] | None = None  # its threads, before the last wake-up
        fruitless = 0  # wake-ups so far
        denied = False
        broken: Closed | None = None  # once ptrace has failed, only the pending script can arrive
        while not (report := self._next_report(pause)):
            advice.check_alive(pid)
            if self._memory.is_gone() and proc.link(pid, "exe"):  # one that is exiting has none
                raise Failure(Kind.ATTACH, _RESTARTED.format(pid=pid))
            now = time.monotonic()
            under_way = before is not None and bool(proc.threads(pid) - before)
            if denied and now > (
                deadline if self._armed else min(deadline, began + _TRACER_LEAVES_WITHIN)
            ):
                raise advice.denied(pid)
            if not under_way and fruitless > (_WAKE_UPS if now < deadline else 2):
                raise Failure(Kind.ATTACH, advice.nothing_started(pid))
            if now > deadline:
                raise Failure(Kind.ATTACH, self._why_late(under_way, broken))
            if now > began + _PENDING_FOR and not (denied or under_way or broken):
                self._disarm()  # in case we are killed; the wake-up can do without it
            if fruitless >= _CLAIMS and not under_way:
                # The thread of a client that gave up has claimed it, and run its own expired one.
                self._flag = 0
            pause = 0.05
            if not (broken or under_way or proc.is_stopped(pid)):
                threads = proc.threads(pid)
                try:
                    denied = False
                    if self._waker.start_thread(script, ticket, self._flag):
                        before, self._woken = threads, True
                        fruitless += 1
                    else:
                        pause = 0.001 + (now - began) / 100
                except PermissionError:
                    denied = True
                except Unsupported as unsupported:
                    broken = Closed(str(unsupported))
                except OSError as error:
                    broken = Closed(f"ptrace failed ({error})")
        return report

    def _next_report(self, seconds: float) -> str:
        report = self._bootstrap.next_report(seconds)
        if report == "subinterpreter":  # `remote_exec` landed there, and the script did nothing
            self._armed, self._flag = False, 0
            return ""
        if report == "woken":  # with no "arrived" before it. Another try would fare no better.
            raise Failure(Kind.ATTACH, _REFUSED.format(pid=self._pid))
        return report

    def _why_late(self, under_way: bool, broken: Closed | None) -> str:
        if under_way or proc.is_stopped(self._pid):
            return advice.silence(self._pid)
        if broken:
            return advice.idle(self._pid, broken)
        return (
            f"process {self._pid} is in a long C call, or a wait that must not be interrupted, "
            f"and no thread of it was at a safe place to stop. Try again, or {advice.RUN}."
        )


def _stays_traced(pid: int) -> bool:
    """A process has one tracer at most. A debugger stays; another client leaves at once."""
    give_up = time.monotonic() + _TRACER_LEAVES_WITHIN
    while proc.tracer(pid):
        if time.monotonic() > give_up:
            return True
        time.sleep(0.005)
    return False
