"""Where each thread is, without a hold on its frames.

A frame that we hold when its function returns keeps that function's variables alive: a file stays
unflushed, and a buffer that has a view cannot be resized. A profile looks 200 times a second, and
the app runs between our steps, so the frames must be gone by the end of the one atomic look.
"""

from __future__ import annotations

import itertools
import sys
from _operator import attrgetter

from ....inspect.running import stacks
from ....runtime import atomic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_CALLER = attrgetter("f_back")
_PLACE = attrgetter("f_code", "f_globals", "f_lineno", "f_lasti")
_NO_FRAME: Any = None


def by_thread() -> dict[int, list[stacks.Call]]:
    """As `stacks.by_thread`, but the calls have no `frame` and no `caller`."""
    if not atomic.has_gil():  # where frames cannot be both got and dropped in one look
        return stacks.by_thread()
    tops: dict[int, FrameType] = {}
    idents: list[int] = []
    frames: list[FrameType] = []  # each thread's innermost first; it grows while it is being read
    callers = filter(None, map(_CALLER, frames))
    rows = atomic.at_once(
        filter(None, map(tops.update, atomic.later(sys._current_frames))),
        filter(None, atomic.later(idents.extend, tops)),
        filter(None, map(frames.append, itertools.chain(tops.values(), callers))),
        zip(map(id, frames), map(id, map(_CALLER, frames)), map(_PLACE, frames), strict=True),
        filter(None, itertools.chain(atomic.later(tops.clear), atomic.later(frames.clear))),
    )
    by_id = {row[0]: row for row in rows}
    found = {}
    for ident, row in zip(idents, rows, strict=False):
        calls = []
        while row:
            _, caller, place = row
            calls.append(stacks.Call(_NO_FRAME, (None, *place)))
            row = by_id.get(caller)
        found[ident] = calls[::-1]
    return dict(reversed(found.items()))
