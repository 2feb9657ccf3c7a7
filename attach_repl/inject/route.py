"""Decide the way in. An attach follows the decision, and `doctor` prints it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..state import Folder
from . import advice, interpreter
from .remote_exec import RemoteExec
from .wake_up import WakeUp
from .way import App, Closed, Way


@contextmanager
def way_in(app: App, folder: Folder) -> Iterator[Way]:
    """The best way to start a server in `app`, whether or not it has one now.

    This only looks: it injects nothing and sends no signal. If there is no way in, it raises
    Failure with the cause and the fix. `folder` must exist.
    """
    python = interpreter.inspect(app)
    advice.check_ready(app.pid, folder.host)
    with ExitStack() as stack:
        yield _best(python, stack)


def _best(python: interpreter.Interpreter, stack: ExitStack) -> Way:
    try:
        return WakeUp(python, stack)
    except Closed as closed:
        no_wake_up = closed
    try:
        return RemoteExec(python, no_wake_up)
    except Closed as no_remote_exec:
        raise advice.no_way_in(python.pid, no_wake_up, no_remote_exec) from None
