"""A tool id of `sys.monitoring`, taken for as long as a probe needs it."""

from __future__ import annotations

import sys

from ..probes import ProbeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

api: Any = getattr(sys, "monitoring", None)
_UNRESERVED = (4, 3)  # the others are meant for debuggers, coverage and profilers


def claim(everywhere: str, **callbacks: Callable[..., None]) -> tuple[int, Callable[[], None]]:
    """Register callbacks by event, and switch one on for all code. Returns the id and the undo."""
    for tool in _UNRESERVED:
        try:
            api.use_tool_id(tool, "attach-repl")
            break
        except ValueError:
            pass
    else:
        users = " and ".join(repr(api.get_tool(tool)) for tool in _UNRESERVED)
        raise ProbeError(f"sys.monitoring has no free tool id: {users} hold the unreserved ones.")

    def release() -> None:
        api.set_events(tool, 0)
        for event in callbacks:
            api.register_callback(tool, getattr(api.events, event), None)
        api.free_tool_id(tool)

    for event, callback in callbacks.items():
        api.register_callback(tool, getattr(api.events, event), callback)
    api.set_events(tool, getattr(api.events, everywhere))
    return tool, release
