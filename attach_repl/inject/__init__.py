"""Get the bootstrap to run: `sys.remote_exec` where there is one, and the wake-up where needed."""

from __future__ import annotations

import time
from contextlib import ExitStack

from ..errors import Failure
from ..state import Folder
from . import advice, files
from .files import lock
from .interpreter import Interpreter, inspect
from .linux import elf
from .linux.memory import Memory
from .route import Route

__all__ = ["inspect", "lock", "start_server", "wake_main_thread"]


def start_server(
    target: Interpreter, folder: Folder, stem: str, order: dict[str, object], deadline: float
) -> None:
    """Returns once the target listens in `folder`."""
    pid = target.pid
    advice.check_ready(pid, folder.host, files.PACKAGE)
    with ExitStack() as stack:
        order = {**order, "socket": folder.socket(pid)}
        bootstrap = stack.enter_context(files.Bootstrap(folder, stem, order))
        route = Route(pid, bootstrap, stack)
        route.arm(target, folder.uid)
        report = route.wait_for_arrival(deadline)
        while report in ("", "arrived"):
            advice.check_alive(pid)
            if time.monotonic() > deadline:
                raise Failure("attach", advice.silence(pid))
            report = bootstrap.next_report(0.1)
    outcome, _, detail = report.partition(" ")
    if outcome == "refused":
        raise Failure("refused", detail)
    if outcome != "ready":
        raise advice.start_failed(pid, detail)


def wake_main_thread(pid: int) -> None:
    """For `--main-thread`. Where it cannot be done, the server says what the thread waits for."""
    if advice.can_wake():
        from .linux.wake import Unsupported, Waker

        try:
            with Memory(pid) as memory:
                Waker(memory).run_pending_calls()
        except (Unsupported, OSError, elf.BadImage):
            pass
