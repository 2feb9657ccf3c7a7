"""The listener's wait for its descriptors, during which it has no hold on the collector.

`select.poll` builds a list as it returns. Before 3.12 that allocation can itself start a
collection, before the hold is back. So there we call the C library's `poll`, which gives an int.
"""

from __future__ import annotations

import select
import sys

from ..runtime import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _find_c_poll() -> Any:
    try:
        c: Any = __import__("_ctypes")
        function = type(c.CFuncPtr)("poll", (c.CFuncPtr,), {"_flags_": c.FUNCFLAG_CDECL})
        return function(c.dlsym(c.dlopen(None, c.RTLD_LOCAL), "poll"))
    except (ImportError, OSError):  # a Python without _ctypes, or a static one
        return None


_c_poll = _find_c_poll() if sys.version_info < (3, 12) else None


def wait(wanted: dict[int, int], seconds: float | None) -> list[tuple[int, int]]:
    """Each descriptor that is ready, with its events. `wanted` has the events to wait for."""
    milliseconds = -1 if seconds is None else int(seconds * 1000 + 0.999)  # rounded up
    if _c_poll is None:
        poll = select.poll()
        for fd, events in wanted.items():
            poll.register(fd, events)
        return threads.sleep(poll.poll, milliseconds)
    # Each `struct pollfd` is an int and two shorts. The kernel fills in the last of them.
    structs = b"".join(
        fd.to_bytes(4, sys.byteorder) + events.to_bytes(2, sys.byteorder) + bytes(2)
        for fd, events in wanted.items()
    )
    threads.sleep(_c_poll, structs, len(wanted), milliseconds)
    happened = memoryview(structs).cast("H")[3::4]
    return [(fd, events) for fd, events in zip(wanted, happened, strict=True) if events]
