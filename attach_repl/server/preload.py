"""Under `attach-repl run`: start a server in this process, and in each child that it forks."""

from __future__ import annotations

import _thread
import posix
import sys

from . import lifecycle
from .shared import unix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(order: dict[str, Any], key: object) -> None:
    def in_this_process() -> None:
        pid = posix.getpid()
        vars(sys)["_attach_repl"].setdefault(pid, _thread.allocate_lock())
        facts = {**order["facts"], "commands": [sys.orig_argv, *order["facts"]["commands"]]}
        socket = b"%s/%d.sock" % (order["sockets"], pid)
        own = {"facts": facts, "socket": socket, "started": _started(), "cwd": posix.getcwd()}
        lifecycle.start(own, key)

    def in_child() -> None:
        # subprocess runs the fork hooks for a preexec_fn, and is about to exec.
        if sys._getframe(2).f_code.co_name != "_execute_child":
            in_this_process()

    lifecycle.in_forked_child.append(in_child)
    in_this_process()


def _started() -> int:
    """As `target.process` has it on Linux: clock ticks since boot."""
    fields = unix.process_stat("self")
    return int(fields[19]) if fields else 0
