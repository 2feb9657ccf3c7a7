"""Hooks that wrap a library's function, and leave no frame of ours in the app's tracebacks."""

from __future__ import annotations

import _contextvars
import gc
import sys
import time

from ..inspect import codeflags
from ..inspect.attributes import Function, class_name
from ..runtime import faults
from ..runtime.changes import hide_frame as hide_frame
from .timeline import Library, Query, active, current, inside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..runtime.changes import Changes
    from .timeline import Span, Timeline

    Begin = Callable[..., Span | None]  # takes the arguments of the wrapped function
    End = Callable[[Any, Any], object]  # takes the span and the function's result

# CPython does not support changing a class that is written in C. These versions are tested.
CAN_PATCH_C_TYPES = sys.version_info < (3, 16)
IMMUTABLE_TYPE = 1 << 8

# The query or HTTP call under way. The layers below the first hook that saw it leave it alone.
within: _contextvars.ContextVar[Span | None] = _contextvars.ContextVar("within", default=None)


def replace(changes: Changes, owner: Any, name: str, wrapper: Any) -> None:
    """Put `wrapper` in place of a class's or module's function.

    If the app patches over ours, ours stays. So it must only pass calls on when nothing records.
    """
    original, was_own = getattr(owner, name), name in vars(owner)
    is_c_type = issubclass(type(owner), type) and bool(owner.__flags__ & IMMUTABLE_TYPE)
    put = _put_in_c_type if is_c_type else setattr

    def undo() -> None:
        if vars(owner).get(name) is wrapper:
            put(owner, name, original) if was_own else delattr(owner, name)

    vars(wrapper).update(getattr(original, "__dict__", {}), __wrapped__=original)
    for attribute in ("__name__", "__qualname__", "__doc__"):
        setattr(wrapper, attribute, getattr(original, attribute, name))
    changes.add(undo)
    put(owner, name, wrapper)


def _put_in_c_type(cls: Any, name: str, function: object) -> None:
    from ..runtime import capi

    (members,) = gc.get_referents(vars(cls))
    previous = members[name]  # the caches borrow it, so it must live until they are told
    members[name] = function
    capi.type_modified(cls)
    del previous


def record(changes: Changes, owner: Any, name: str, begin: Begin, end: End | None = None) -> None:
    """Make each call of that function a span of the caller's timeline, if `begin` gives one."""
    if name not in vars(owner):  # this version of the library lacks it, or inherits it
        return
    original = getattr(owner, name)

    def patched(*arguments: Any, **options: Any) -> Any:
        opened = current.get() and _open(begin, arguments, options)
        try:
            result = original(*arguments, **options)
        except BaseException as error:
            if opened:
                opened.close(error)
            hide_frame(error)
            raise
        if opened:
            opened.close(None, end, result)
        return result

    async def patched_async(*arguments: Any, **options: Any) -> Any:
        opened = current.get() and _open(begin, arguments, options)
        try:
            result = await original(*arguments, **options)
        except BaseException as error:
            if opened:
                opened.close(error)
            hide_frame(error)
            raise
        if opened:
            opened.close(None, end, result)
        return result

    replace(changes, owner, name, patched_async if _awaits(original) else patched)


def observe(changes: Changes, owner: Any, name: str, look: Callable[..., object]) -> None:
    """Show `look` the result and then the arguments of each call that returns in a timeline."""
    original = getattr(owner, name)

    def patched(*arguments: Any, **options: Any) -> Any:
        try:
            result = original(*arguments, **options)
        except BaseException as error:
            hide_frame(error)
            raise
        if current.get():
            try:
                look(result, *arguments, **options)
            except Exception as error:
                faults.record("recording an event", error)
        return result

    replace(changes, owner, name, patched)


def _awaits(function: Any) -> bool:
    while type(function) is Function:
        if function.__code__.co_flags & codeflags.COROUTINE:
            return True
        function = vars(function).get("__wrapped__")
    return False


def is_within_a_span() -> bool:
    span = within.get()
    return span is not None and span.ended is None  # a task may outlive the span that started it


class _Opened:
    def __init__(self, timeline: Timeline, span: Span) -> None:
        self._timeline, self._span = timeline, span
        self._is_kept = timeline.add(span)
        self._variable: Any = inside if type(span) is Library else within
        self._token = self._variable.set(span)
        span.ended, span.began = None, time.perf_counter()

    def close(self, error: BaseException | None, end: End | None = None, result: Any = 0) -> None:
        span = self._span
        span.ended = time.perf_counter()
        try:
            if error is not None:
                span.error = class_name(type(error))
            elif end:
                end(span, result)
            if type(span) is Query:
                self._timeline.count_query(span, self._is_kept)
            if type(error) is not GeneratorExit:  # which comes from another context
                self._variable.reset(self._token)
        except Exception as failure:
            faults.record("recording an event", failure)


def _open(begin: Begin, arguments: tuple[Any, ...], options: dict[str, Any]) -> _Opened | None:
    timeline = active()
    if timeline is None or is_within_a_span():
        return None
    try:
        span = begin(*arguments, **options)
        return _Opened(timeline, span) if span else None
    except Exception as error:
        faults.record("recording an event", error)
        return None
