"""One bootstrap's way in: leave it pending with `sys.remote_exec`, and wake the target for it."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack

from ..errors import Failure
from ..server.shared import proc
from . import advice, files, remote_exec
from .interpreter import Interpreter
from .linux import elf
from .linux.memory import Memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .linux.wake import Waker

_BUSY_FIRES_WITHIN = 0.02
_PENDING_FOR = 0.1
_WAKE_UPS = 40  # an interpreter that is still starting ignores them
_TRACER_LEAVES_WITHIN = 1.0  # if it is another client


class Route:
    def __init__(self, pid: int, bootstrap: files.Bootstrap, stack: ExitStack) -> None:
        self._pid = pid
        self._bootstrap = bootstrap
        self._armed = False
        self._flag = 0  # where the target notes that the script is pending, if we found that
        self._woken = False
        self._waker: Waker | None = None
        self._no_waker = advice.UNTESTED
        if advice.can_wake():
            # Before the script is pending, so that it is pending for as short a time as can be.
            from .linux.wake import Unsupported, Waker

            try:
                self._memory = stack.enter_context(Memory(pid))
                self._waker = Waker(self._memory)
            except Unsupported as unsupported:
                self._no_waker = str(unsupported)
            except (OSError, elf.BadImage) as error:
                advice.check_alive(pid)
                self._no_waker = f"its memory could not be read ({error!r})"

    def arm(self, target: Interpreter, uid: int) -> None:
        self._bootstrap.may_fire = True
        try:
            remote_exec.arm(target, uid, self._bootstrap.path)
        except Failure:
            self._bootstrap.may_fire = False
            raise
        except remote_exec.Unavailable as unavailable:
            self._bootstrap.may_fire = False
            if self._waker is None:
                raise advice.no_way_in(self._pid, str(unavailable), self._no_waker) from None
        else:
            self._armed = True
            if self._waker:
                self._flag = self._waker.pending_flag(os.fsencode(self._bootstrap.path))

    def wait_for_arrival(self, deadline: float) -> str:
        try:
            report = self._wait(deadline)
        except BaseException:
            self._disarm()
            raise
        # Whoever ran it has cleared the flag, unless the wake-up did not know where that is.
        self._bootstrap.may_fire = self._armed and self._woken and not self._flag
        return report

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
        began = time.monotonic()
        busy = self._armed and proc.status(pid, "State").startswith("R")
        pause = _BUSY_FIRES_WITHIN * busy
        before: set[int] | None = None  # its threads, before the last wake-up
        fruitless = 0  # wake-ups so far
        denied = False
        while not (report := self._bootstrap.next_report(pause)):
            advice.check_alive(pid)
            now = time.monotonic()
            under_way = before is not None and bool(proc.threads(pid) - before)
            if denied and now > (
                deadline if self._armed else min(deadline, began + _TRACER_LEAVES_WITHIN)
            ):
                raise advice.denied(pid)
            if not under_way and fruitless > (_WAKE_UPS if now < deadline else 2):
                raise Failure("attach", advice.nothing_started(pid))
            if now > deadline:
                raise Failure("attach", self._why_late(under_way))
            if now > began + _PENDING_FOR and not (denied or under_way):
                self._disarm()  # in case we are killed; the wake-up can do without it
            pause = 0.05
            if self._waker and not under_way and not proc.is_stopped(pid):
                threads = proc.threads(pid)
                try:
                    denied = False
                    if self._waker.start_thread(self._text(), self._flag):
                        before, self._woken = threads, True
                        fruitless += 1
                    else:
                        pause = 0.001 + (now - began) / 100
                except PermissionError:
                    denied = True
                except OSError as error:
                    self._waker, self._no_waker = None, f"ptrace failed ({error})"
        return report

    def _text(self) -> bytes:
        """It runs in `__main__`, where it must bind no name, and must not raise."""
        run = f"__import__('builtins').exec({self._bootstrap.text!a}, {{}})"
        return f"try: {run}\nexcept: pass\n".encode()

    def _why_late(self, under_way: bool) -> str:
        if under_way or proc.is_stopped(self._pid):
            return advice.silence(self._pid)
        if self._waker is None:
            return advice.idle(self._pid, self._no_waker)
        return (
            f"process {self._pid} is in a long C call, or a transfer that must not be interrupted, "
            f"and no thread of it was at a safe place to stop. Try again, or {advice.RUN}."
        )
