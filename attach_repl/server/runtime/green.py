"""The scheduler of a monkey-patched app, as the rest of the server sees it.

There, locks, queues, sockets and `time.sleep` work only among the greenlets of one thread. Code
that uses them from a thread of ours hangs the app, so evaluated code runs as such a greenlet.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Hub:
    """An adapter derives from this for its library."""

    name: str  # the library's
    ident: int  # of the thread that it runs on
    greenlet: Any  # in which it schedules the others

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Have the hub call it, in its own greenlet. Any thread may ask."""
        raise NotImplementedError

    def sleep(self, seconds: float) -> None:
        """In a greenlet: let the others run meanwhile."""
        raise NotImplementedError

    def park(self) -> None:
        """In a greenlet: give way until something switches back to it."""
        raise NotImplementedError

    def spawner_of(self, greenlet: Any) -> Any:
        """The greenlet that started this one, if the library records that."""
        return None
