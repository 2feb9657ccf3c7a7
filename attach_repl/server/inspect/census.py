"""Find objects on the app's heap, and walk it as seldom as can be: a large one takes a second."""

from __future__ import annotations

import _weakref
import gc
import itertools
import sys
import time

from ..runtime import atomic
from . import app

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SECONDS_WITHOUT_GIL = 5
_CONFIRM_AFTER = 1.0
# By class: its stamp, when to walk again although that is unchanged, and its instances.
_known: dict[int, tuple[object, float, list[Callable[[], Any]]]] = {}


def _stamp(cls: type) -> object:
    """What changes when an instance is made, since each one holds a reference to its class.

    A free-threaded build keeps no true count of those, so there the stamp changes with time.
    """
    if "t" in sys.abiflags:
        return time.monotonic() // _SECONDS_WITHOUT_GIL, len(sys.modules)
    return list(map(sys.getrefcount, app.subclasses(cls)))


def instances(cls: type, sure: bool = False) -> list[Any]:
    """As `app.instances`, for a class that has few: the heap is walked only if one may be new.

    `sure` is for the dev rule, which must not miss one. A thread that is about to make an instance
    holds the class, and that reference then becomes the instance's with no change in the count. So
    a new count is confirmed by one later walk. With no count, every call walks.
    """
    stamp, again, references = _known.get(id(cls), (None, 0.0, []))
    found = [reference() for reference in references]
    now, new_stamp = time.monotonic(), _stamp(cls)
    is_due = sure and (now > again or "t" in sys.abiflags)
    if stamp != new_stamp or is_due or any(one is None for one in found):
        found = app.instances(cls)
        if stamp != new_stamp:
            again = now + _CONFIRM_AFTER
        elif now > again:
            again = float("inf")
        try:
            _known[id(cls)] = new_stamp, again, list(map(_weakref.ref, found))
        except TypeError:  # its slots leave no room for a weak reference
            _known.pop(id(cls), None)
    return found


def callables() -> list[Any]:
    """All that can be called. Empty with no GIL, when nothing holds the other threads back.

    The list from `gc.get_objects` holds tuples that other threads are still building. Here it is
    made, read and dropped at one instant.
    """
    if not atomic.has_gil():
        return []
    objects = itertools.chain.from_iterable(atomic.later(gc.get_objects))
    return atomic.at_once(filter(callable, objects))
