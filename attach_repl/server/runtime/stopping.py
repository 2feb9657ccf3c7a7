"""Stop running code from another thread, with as little risk to the app as CPython allows.

An asynchronous exception can land between a library's `acquire` and its `try`, and leave an app
lock held. So for a second it is sent only while the innermost frame is evaluated code. It is never
sent to a thread outside `Stopper.call`, which matters most when that thread is the app's own.
"""

from __future__ import annotations

import _thread
import sys
import time

from ..shared.kinds import Kind
from . import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")

GRACE = 1.0
GIVE_UP = 1.5
_BETWEEN_SHOTS = 0.1


class Stopped(BaseException):
    """Raised in evaluated code to end it."""


class Stopper:
    def __init__(self) -> None:
        self.reason: Kind | None = None  # TIMEOUT or INTERRUPTED, once a stop is wanted
        self.since = 0.0
        self.forced = False  # it was interrupted outside evaluated code
        self.thread = 0  # the thread that may be interrupted now
        self._aiming = False
        self._last_shot = 0.0

    def request(self, reason: Kind) -> None:
        if not self.reason:
            self.since, self.reason = time.monotonic(), reason

    def check(self) -> None:
        if self.reason:
            raise Stopped

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function`, and let it be interrupted."""
        try:
            self.thread = _thread.get_ident()
            return function(*arguments)
        finally:
            self.thread = 0
            # `fire` sets `_aiming` before it reads `thread`. So from here on at most one shot is
            # under way, and it lands in this loop.
            while self.reason:
                try:
                    self._settle()
                    break
                except Stopped:
                    pass

    def shielded(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of ours that must not be interrupted, perhaps from inside `call`."""
        me = self.thread
        if me != _thread.get_ident():
            return function(*arguments)
        self.thread = 0
        try:
            self._settle()
            return function(*arguments)
        finally:
            self.thread = me

    def _settle(self) -> None:
        while self._aiming:
            time.sleep(0.0001)
        _safe_point()

    def fire(self, now: float) -> None:
        """Called by the listener, again and again, once a stop is wanted."""
        if now - self._last_shot < _BETWEEN_SHOTS:
            return
        try:
            from . import capi
        except ImportError:  # a Python without _ctypes: the code runs on, and the reply says so
            return
        self._aiming = True
        try:
            ident = self.thread
            safe = threads.in_evaluated_code(threads.frame_of(ident))
            if ident and (safe or now - self.since >= GRACE):
                self.forced |= not safe
                self._last_shot = now
                capi.raise_in_thread(ident, Stopped)
        finally:
            self._aiming = False

    def give_up(self) -> None:
        """Before 3.13 a shot that has not landed slows every thread, until any one lands."""
        if self._last_shot and sys.version_info < (3, 13):
            from . import capi

            try:
                capi.raise_in_thread(_thread.get_ident(), Stopped)
                _safe_point()
            except Stopped:
                pass


def _safe_point() -> None:
    """Entering a Python function delivers an asynchronous exception that is pending."""
