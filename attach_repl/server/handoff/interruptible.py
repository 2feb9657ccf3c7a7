"""Await a coroutine so that a stop reaches it, and nothing of the app's on the same loop.

Cancelling a task cancels what it awaits. So what may be the app's is awaited from the side.
"""

from __future__ import annotations

import asyncio

from ..inspect import app
from ..runtime import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Generator
    from typing import Any

    from ..runtime.stopping import Stopper

_MAKERS = {"Future", "create_future", "run_in_executor", "wrap_future"}


class Interruptible:
    def __init__(self, coroutine: Coroutine[Any, Any, object], stopper: Stopper) -> None:
        self._coroutine = coroutine
        self._stopper = stopper
        self._apps_tasks = asyncio.all_tasks()

    def __await__(self) -> Generator[Any, Any, object]:
        resume: Callable[[Any], Any] = self._coroutine.send
        given = None
        while True:
            try:
                request = self._stopper.call(resume, given)
            except StopIteration as end:
                return end.value
            try:
                if self._may_be_the_apps(request):
                    yield from self._wait_aside(request)
                else:
                    yield request
                resume, given = self._coroutine.send, None
            except BaseException as error:
                # The app may log it, so it goes in without the entry for this frame.
                entry = error.__traceback__
                resume, given = self._coroutine.throw, error.with_traceback(entry and entry.tb_next)

    def _waiter(self) -> Any:
        """The code of the function that awaits now."""
        step: Any = self._coroutine
        code = step.cr_code
        while hasattr(step := step.cr_await, "cr_await"):
            if step.cr_code is not asyncio.wait_for.__code__:
                code = step.cr_code
        return code

    def _may_be_the_apps(self, request: object) -> bool:
        """A task from before, or a bare future that evaluated code or the project's awaits.

        A library's future is its own, and it needs the cancellation to clean up.
        """
        if isinstance(request, asyncio.Task):
            return request in self._apps_tasks
        if children := getattr(request, "_children", None):  # of `gather`
            return any(map(self._may_be_the_apps, children))
        file = self._waiter().co_filename
        own = file.startswith(threads.EVALUATED) or app.is_own_file(file)
        return own and asyncio.isfuture(request)

    def _wait_aside(self, future: Any) -> Generator[Any, Any, None]:
        future._asyncio_future_blocking = False
        try:
            yield from asyncio.wait([future]).__await__()
        except asyncio.CancelledError:
            if self._stopper.reason:
                self._cancel_our_own(future, 0)
            else:  # the code's own cancellation, with its usual effect
                future.cancel()
            if not isinstance(future, asyncio.Task):  # else the loop logs what was meant for us
                future.add_done_callback(lambda _: future.cancelled() or future.exception())
            raise

    def _cancel_our_own(self, future: Any, our_callbacks: int) -> None:
        """For a bare future, ownership is a guess, since it does not say who made it. Cancel it
        only if the awaiting function creates futures, and nothing else awaits this one."""
        if children := getattr(future, "_children", None):
            for child in children:
                self._cancel_our_own(child, 1)
        elif isinstance(future, asyncio.Task):
            if future not in self._apps_tasks:
                future.cancel()
        elif _makes_futures(self._waiter()) and _waiters(future) <= our_callbacks:
            future.cancel()


def _makes_futures(code: Any) -> bool:
    inner = (one for one in code.co_consts if type(one) is type(code) and one.co_name[0] == "<")
    return not _MAKERS.isdisjoint(code.co_names) or any(map(_makes_futures, inner))


def _waiters(future: Any) -> int:
    """An executor's future has one callback more, which cancels its job."""
    names = (getattr(callback, "__qualname__", "") for callback, _ in future._callbacks or ())
    return sum(not name.startswith("_chain_future") for name in names)
