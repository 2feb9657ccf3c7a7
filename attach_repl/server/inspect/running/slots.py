"""The variables of a running function on 3.10 to 3.12, where `f_locals` is only a copy.

That copy is no way in. Writing it back (`PyFrame_LocalsToFast`) writes every variable, and so
undoes what the thread has assigned since. Even reading it does harm: it refills the dict that
`locals()` gave the app, perhaps in the middle of a loop over it, and keeps each value alive after
the app has dropped it. So we read and write the one slot itself. These releases get no more changes
of layout, and `_check_layout` proves ours on a frame of our own.
"""

from __future__ import annotations

import sys
from _operator import getitem, setitem
from types import CellType

from ...runtime import atomic, capi
from ..errors import ProbeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

_WORD = tuple.__itemsize__
_IS_310 = sys.version_info < (3, 11)
_TO_GENERATOR_310 = 8 * _WORD + 8  # f_gen, from the end of the object's header


def names(code: CodeType) -> list[str]:
    """The name of each slot. On 3.10 an argument that is also a cell has two, the first empty."""
    cells = [name for name in code.co_cellvars if _IS_310 or name not in code.co_varnames]
    return [*code.co_varnames, *cells, *code.co_freevars]


def _array(frame: FrameType, of_objects: bool) -> tuple[Any, int]:
    """A pointer, and the index at which the slots begin.

    From 3.11 the slots move when the function returns. This pointer is the frame's own `f_frame`
    field and no copy of it, so each indexing finds them where they are at that instant.
    """
    if _IS_310:
        return capi.pointer_to(id(frame), of_objects), type(frame).__basicsize__ // _WORD - 1
    f_frame = id(frame) + object.__basicsize__ + _WORD
    return capi.pointer_at(f_frame, of_objects), 8 + 8 // _WORD


def _is_cell(code: CodeType, name: str, value: object) -> bool:
    return type(value) is CellType and (name in code.co_cellvars or name in code.co_freevars)


def read(frame: FrameType) -> dict[str, Any]:
    (slots, first), code = _array(frame, of_objects=True), frame.f_code
    found = {}
    for index, name in enumerate(names(code), first):
        try:
            value = slots[index]
            found[name] = value.cell_contents if _is_cell(code, name, value) else value
        except ValueError:  # it has no value now
            pass
    return found


def write(frame: FrameType, name: str, value: object) -> None:
    (slots, first), code = _array(frame, of_objects=True), frame.f_code
    index = {one: index for index, one in enumerate(names(code), first)}[name]
    try:
        held = slots[index]
    except ValueError:
        held = None
    if _is_cell(code, name, held):
        held.cell_contents = value
    else:
        words, _ = _array(frame, of_objects=False)
        capi.count_reference(id(value), +1)
        swap = atomic.later(getitem, words, index), atomic.later(setitem, words, index, id(value))
        old, _ = atomic.at_once(*swap)
        capi.count_reference(old, -1)
    if frame.f_trace is not None:  # a debugger writes its copy back when it lets the function go on
        frame.f_locals  # noqa: B018


def has_generator_310(frame: FrameType) -> bool:
    """Does a generator or coroutine that has not ended own this frame?"""
    words, _ = _array(frame, of_objects=False)
    return bool(words[(object.__basicsize__ + _TO_GENERATOR_310) // _WORD])


def _check_layout(first: object, second: object) -> None:
    words, index = _array(sys._getframe(), of_objects=False)
    if (words[index], words[index + 1]) != (id(first), id(second)):
        raise ProbeError("this build of Python lays its frames out in a way that we do not know.")


_check_layout(object(), object())
