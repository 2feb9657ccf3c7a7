"""Keep our threads from causing the warning of 3.12 and later about forking with threads.

It warns of locks that another thread may hold at the fork. Ours are reset in the child. Stopping
our threads instead would lose each session's thread-local state, and cannot be done in
mid-evaluation. So, just before a fork by an app that has no other thread, a filter goes in that
matches that one warning and removes itself when it does.
"""

from __future__ import annotations

import sys

from ..inspect import app
from . import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


class _Once:
    """Stands where a filter has its regular expression."""

    pattern = "This process .* is multi-threaded"
    filters: list[Any] | None = None
    scope: dict[str, Any] | None = None

    def match(self, text: str) -> bool:
        if "is multi-threaded, use of fork" not in text:
            return False
        if self.scope is not None:  # warning made this name in the module that forked
            self.scope.pop("__warningregistry__", None)
        remove()
        return True


_once = _Once()
_FILTER = ("ignore", _once, DeprecationWarning, None, 0)


def expect(caller: FrameType | None) -> None:
    remove()
    if caller is not None and caller.f_code.co_name == "_execute_child":
        return  # subprocess runs the fork hooks for a preexec_fn, and does not warn
    # A thread that is just starting has no frame yet, and one may be left over after a detach.
    we_have_threads = "running" in vars(sys)["_attach_repl"] or len(threads.all_frames()) > 1
    if we_have_threads and len(threads.app_frames()) <= 1:
        filters = app.warning_filters()
        filters.insert(0, _FILTER)
        _once.filters = filters
        if caller is not None and "__warningregistry__" not in caller.f_globals:
            _once.scope = caller.f_globals


def remove() -> None:
    filters, _once.filters, _once.scope = _once.filters, None, None
    if filters is not None and _FILTER in filters:
        filters.remove(_FILTER)
