"""Run code that awaits on the app's own event loop, where its pools, clients and locks belong."""

from __future__ import annotations

import _contextvars
import _thread
import _weakref
import asyncio
import gc

from ..inspect import app
from ..runtime import threads
from ..runtime.stopping import Stopped
from .interruptible import Interruptible
from .waiting import Errand

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from typing import Any

    from ..evaluate.evaluation import Evaluation
    from ..evaluate.session import Workspace

    Start = Callable[[], Coroutine[Any, Any, object]]

_known: Callable[[], asyncio.AbstractEventLoop | None] = type(None)
_tasks: set[asyncio.Task[None]] = set()  # a loop holds its tasks weakly


class _OwnLoop(asyncio.SelectorEventLoop):
    """For an app that runs none."""


def running_loops() -> list[asyncio.AbstractEventLoop]:
    """The app's, the main thread's first. uvloop does not say which thread is its own."""
    main = threads.main_ident()
    loops = [
        loop
        for loop in app.instances(asyncio.AbstractEventLoop)
        if type(loop) is not _OwnLoop and _is_running(loop)
    ]
    return sorted(loops, key=lambda loop: getattr(loop, "_thread_id", main) != main)


def _is_running(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return loop.is_running()
    except Exception:  # an abstract loop, or one that is still being made
        return False


def app_loop() -> asyncio.AbstractEventLoop | None:
    global _known
    loop = _known()
    if loop is None or not loop.is_running():
        loop = next(iter(running_loops()), None)
        _known = _weakref.ref(loop) if loop else type(None)
    return loop


def is_inherited(variable: _contextvars.ContextVar[Any], value: object) -> bool:
    """Does a task that evaluated code started on the app's loop still run with that value?"""
    loop = app_loop()
    return any(
        type(held) is _contextvars.Context and held.get(variable) is value
        for task in (asyncio.all_tasks(loop) if loop else ())
        if task not in _tasks and not task.done()
        for held in gc.get_referents(task)  # `get_context` came with 3.12
    )


def run(evaluation: Evaluation, workspace: Workspace, start: Start) -> object:
    """Run a coroutine for an evaluation, from the session's thread, and wait for its value."""
    errand = Errand()
    stopper = evaluation.stopper
    apps = app_loop()
    loop = apps or _own_loop(workspace)

    async def guarded() -> None:
        watches.append(loop.call_later(0.02, cancel_if_stopped, asyncio.current_task()))
        try:
            errand.value = await Interruptible(start(), stopper)
        except BaseException as error:  # even SystemExit must not reach the app's loop
            errand.error = error
            pass_on_signal(error)
        finally:
            watches.pop().cancel()
            errand.finish()

    def cancel_if_stopped(task: Any) -> None:
        if stopper.reason:
            task.cancel()
        else:
            watches[0] = loop.call_later(0.02, cancel_if_stopped, task)

    def begin() -> None:
        if errand.claim():
            task = loop.create_task(guarded(), name="attach-repl")
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)

    def notice_the_end(begun: bool) -> None:
        if loop.is_closed():
            raise Stopped if stopper.reason else RuntimeError("the app closed its event loop")

    watches: list[asyncio.TimerHandle] = []
    if apps is None:
        errand.claim()
        loop.run_until_complete(guarded())
    else:
        loop.call_soon_threadsafe(begin, context=_contextvars.copy_context())
    ident = getattr(loop, "_thread_id", None) or threads.main_ident()
    return errand.wait(evaluation, "the app's event loop", ident, notice_the_end)


def pass_on_signal(error: BaseException) -> None:
    """Ctrl-C is the app's, even if its handler ran in the middle of a task of ours."""
    from ..inspect.tracebacks import signal_behind

    def again() -> None:
        raise error

    if not isinstance(error, Exception) and _thread.get_ident() == threads.main_ident():
        if signal_behind(error):
            asyncio.get_running_loop().call_soon(again)


def _own_loop(workspace: Workspace) -> asyncio.AbstractEventLoop:
    if "loop" not in workspace.kept:
        loop = workspace.kept["loop"] = _OwnLoop()
        workspace.at_end(lambda: _close(loop))
    return workspace.kept["loop"]  # type: ignore[no-any-return]


def _close(loop: asyncio.AbstractEventLoop) -> None:
    try:
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        loop.run_until_complete(loop.shutdown_asyncgens())
    finally:
        loop.close()
