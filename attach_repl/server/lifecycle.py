"""Start the process's one server, and follow the app through its forks and its exit."""

from __future__ import annotations

import atexit
import posix
import sys

from .evaluate import capture
from .net.listener import Listener
from .net.service import Service
from .runtime import changes, forkwarning, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_home: dict[object, object] = vars(sys)["_attach_repl"]  # the bootstrap's, shared by all versions
_listener: Listener | None = None
in_forked_child: list[Callable[[], object]] = []  # `run` starts the child's own server from here


def start(order: dict[str, Any], key: object) -> str:
    """Listen where `order` says. Returns the line for the client's ticket."""
    global _listener
    if _listener and _listener.listen(order["socket"]):
        return "ready"
    service = Service(order)
    if refusal := service.guard.refusal():
        return f"refused {refusal}"
    listener = _listener = Listener(service)
    _home["running"] = key
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)
    try:
        listener.listen(order["socket"])
        threads.start(lambda: _serve(listener))
    except BaseException:
        listener.remove_files()
        listener.close_descriptors()
        _forget(listener)
        raise
    return "ready"


def _serve(listener: Listener) -> None:
    try:
        listener.run()
    finally:
        with _home[posix.getpid()]:  # type: ignore[attr-defined]  # no bootstrap is in `start`
            _forget(listener)


def _forget(listener: Listener) -> None:
    global _listener
    if _listener is listener:
        _listener = None
        _home.pop("running", None)
        atexit.unregister(_at_exit)
        forkwarning.remove()


def _at_exit() -> None:
    if _listener:
        _listener.remove_files()
        changes.drop_shared(but=capture.routing)  # an evaluation may print until the very end


def _after_fork() -> None:
    """The child has none of our threads, and must hold none of our sockets open."""
    try:
        forkwarning.remove()
        if listener := _listener:
            listener.close_descriptors()
            changes.drop_shared()
            _forget(listener)
        for job in in_forked_child:
            job()
    except Exception:  # CPython would print it in the app's log
        pass


# This cannot be unregistered. With no server it does nothing.
posix.register_at_fork(after_in_child=_after_fork)
