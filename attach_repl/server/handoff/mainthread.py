"""Run code on the app's main thread, as a pending call.

CPython makes that call between two bytecodes. If the thread sleeps, the client is asked to wake it.
"""

from __future__ import annotations

import _contextvars
import _signal

from ..inspect import tracebacks
from ..runtime import capi, threads
from .waiting import Errand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..evaluate.evaluation import Evaluation


class _Pending:
    """CPython may call it at any later time, so there is one, and it is never freed."""

    def __init__(self) -> None:
        self.jobs: list[Callable[[], None]] = []

    def __bool__(self) -> bool:
        while self.jobs:
            self.jobs.pop(0)()
        return False


_pending = _Pending()


def run(evaluation: Evaluation, function: Callable[[], object]) -> object:
    errand = Errand()
    context = _contextvars.copy_context()
    apps_mask = threads.main_mask()
    queued = False

    def job() -> None:
        if not errand.claim():
            return
        # The wake-up runs us with signals blocked, which the code's subprocesses would inherit.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        woken = {_signal.SIGSEGV, _signal.SIGINT} <= mask
        try:
            try:
                if woken:
                    _signal.pthread_sigmask(_signal.SIG_SETMASK, apps_mask)
                errand.value = context.run(evaluation.stopper.call, function)
            finally:
                if woken:
                    _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        except BaseException as error:
            errand.error = error
            if number := tracebacks.signal_behind(error):
                if not woken:
                    raise
                _raise_after_the_detour(number, error)
        finally:
            errand.finish()

    def wake(begun: bool) -> None:
        nonlocal queued
        if not begun:
            queued = queued or capi.test_on_main_thread(_pending)
            evaluation.peer.send("wake_main", {})

    _pending.jobs.append(job)
    queued = capi.test_on_main_thread(_pending)
    return errand.wait(evaluation, "the app's main thread", threads.main_ident(), wake)


def _raise_after_the_detour(number: int, error: BaseException) -> None:
    """The wake-up has no caller to raise to. A signal that is pending at its end ends the wait."""

    def once(*_: object) -> None:
        _signal.signal(number, handler)
        raise error

    handler = _signal.signal(number, once)
    _signal.raise_signal(number)
