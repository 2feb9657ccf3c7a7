"""The places at which work is handed to another thread or greenlet."""

from __future__ import annotations

import sys

from ...events import carrying, exceptions
from ...events.timeline import current
from ...inspect import app
from ...runtime import faults

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...runtime.changes import Changes


def _jobs(owner: str, *names: str) -> Callable[[Changes, Any], None]:
    """The first argument of these methods is a job. With no class, they are functions."""

    def install(changes: Changes, module: Any) -> None:
        for name in names:
            if owner:
                carrying.carry_jobs(changes, getattr(module, owner), name, 1)
            else:
                carrying.carry_jobs(changes, module, name, 0)

    return install


def _executors(changes: Changes, _: Any) -> None:
    """The package imports this class only when it is first asked for."""
    _jobs("ThreadPoolExecutor", "submit")(changes, app.submodule("concurrent.futures.thread"))


def _gevent(changes: Changes, gevent: Any) -> None:
    """A greenlet begins with an empty context. Its class is compiled, but takes a callback."""

    @faults.quietly
    def spawned(greenlet: Any) -> None:
        if current.get() is not None and greenlet.gr_context is None:
            frame = sys._getframe(1).f_back
            while frame and str(frame.f_globals.get("__name__")).startswith("gevent."):
                frame = frame.f_back
            if carrying.is_projects(frame):
                greenlet.gr_context = carrying.context_for_a_greenlet()

    gevent.Greenlet.add_spawn_callback(spawned)
    changes.add(lambda: gevent.Greenlet.remove_spawn_callback(spawned))


HOOKS: dict[str, Callable[[Changes, Any], object]] = {
    "threading": carrying.carry_threads,
    "concurrent.futures": _executors,  # also `run_in_executor`, `to_thread` and `sync_to_async`
    "multiprocessing.pool": _jobs(
        "ThreadPool", "apply_async", "_map_async", "imap", "imap_unordered"
    ),
    "asgiref.current_thread_executor": _jobs("CurrentThreadExecutor", "submit"),
    "anyio.to_thread": _jobs("", "run_sync"),
    "aiosqlite": _jobs("Connection", "_execute"),
    "gevent": _gevent,
    "gevent.threadpool": _jobs("ThreadPool", "spawn"),
    "eventlet": _jobs("", "spawn", "spawn_n"),
    "eventlet.greenpool": _jobs("GreenPool", "spawn", "spawn_n"),
}


def _failed_threads(changes: Changes, threading: Any) -> None:
    changes.observe(threading, "excepthook", lambda failure: exceptions.left(failure.exc_value))


def _failed_futures(changes: Changes, futures: Any) -> None:
    changes.observe(futures.Future, "set_exception", lambda _, error: exceptions.left(error))


# Before 3.12 there are no events of the project's own frames, and these see some failed jobs.
FAILURES: dict[str, Callable[[Changes, Any], object]] = {
    "threading": _failed_threads,
    "concurrent.futures._base": _failed_futures,
}
