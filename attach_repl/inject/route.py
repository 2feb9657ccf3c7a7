"""Decide the way in. An attach follows the decision, and `doctor` prints it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ..errors import Failure, Kind
from ..server.shared import proc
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
    advice.check_ready(app.pid, folder.host)
    with ExitStack() as stack:
        yield _best(app, stack)


def _best(app: App, stack: ExitStack) -> Way:
    python = interpreter.inspect(app)
    try:
        return WakeUp(python, stack)
    except Closed as closed:
        no_wake_up = closed

    from .hook.signalling import Hook, NoHook  # only now, so that most first calls do not load it

    try:
        return Hook(app)
    except NoHook as no_hook:
        hook_fix = no_hook.fix
    # This comes after the hook because alone it reaches only a busy app.
    return RemoteExec(python, no_wake_up, hook_fix)


def wake_main_thread(app: App) -> None:
    """For `--main-thread`. Where it cannot be done, the server says what the thread waits for."""
    with ExitStack() as stack, suppress(Failure):
        _best(app, stack).interrupt_wait()


def foresee(app: App, way: Way, deadline: float) -> None:
    """For `doctor`: raises the Failure that an attach would end in, as far as looking can tell."""
    from . import gil

    if gil.is_held_until(interpreter.inspect(app), deadline):
        raise Failure(Kind.ATTACH, advice.silence(app.pid))
    main_thread = proc.thread(app.pid, app.pid)
    sleeps = proc.status(main_thread, "voluntary_ctxt_switches")

    def has_been_busy() -> bool:
        if not sleeps:  # there is no /proc
            return app.is_running()
        has_woken = sleeps != proc.status(main_thread, "voluntary_ctxt_switches")
        return has_woken or proc.Stat(main_thread).state == "R"

    while obstacle := way.obstacle(has_been_busy()):
        advice.check_alive(app.pid)
        if time.monotonic() > deadline:
            raise Failure(Kind.ATTACH, obstacle)
        time.sleep(0.01)
