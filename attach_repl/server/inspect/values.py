"""Describe a value without running its code.

A repr can query a database or evaluate a lazy object, and a watch describes values on the app's own
threads. So only reprs known to be harmless are called; any other object is shown by its fields.
"""

from __future__ import annotations

import itertools

from ..shared.text import cut
from . import app, hints, render
from .attributes import Function, stored
from .data import facts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_HARMLESS = {"datetime", "decimal", "uuid", "pathlib", "enum", "fractions", "ipaddress", "re"}
_BRACKETS = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_SCALARS = (type(None), bool, int, float, complex, str, bytes, range)
_CONTAINERS = set(map(id, (dict, *_BRACKETS)))
_ITEMS = 50


def _base(value: object, bases: Iterable[type]) -> Any:
    return next((base for base in bases if issubclass(type(value), base)), None)


def show(value: object, width: int = 200) -> str:
    """One line, of at most `width` characters."""
    try:
        return cut(_show(value, width, 3), width)
    except Exception:  # another thread changed it, or it is half made
        return f"<{type(value).__name__}>"


def _show(value: Any, width: int, depth: int) -> str:
    cls = type(value)
    name = cls.__name__
    if has_harmless_repr(cls):
        return repr(value)
    if base := _base(value, _SCALARS):
        if base is int and int.bit_length(value) > 2000:
            return "<a huge int>"
        sized = base in (str, bytes)
        return str(base.__repr__(base.__getitem__(value, slice(width)) if sized else value))
    if issubclass(cls, type):
        return f"<class {render.type_name(value)}>"
    if cls is Function:
        return f"<function {value.__qualname__}>"
    if id(cls) not in _CONTAINERS and (fact := facts.describe(value)):
        return fact
    items: Iterable[tuple[str, object]]
    if issubclass(cls, dict):
        pairs = _head(dict.items(value)) if depth or not dict.__len__(value) else [(..., ...)]
        ends, items = "{}", ((f"{_show(key, 40, 0)}: ", item) for key, item in pairs)
    elif base := _base(value, _BRACKETS):
        ends, items = _BRACKETS[base], (("", item) for item in _head(base.__iter__(value)))
    elif issubclass(cls, BaseException):
        arguments = BaseException.__dict__["args"].__get__(value)
        return f"{name}({_join((('', one) for one in arguments), width, depth)})"
    else:
        fields = [(f"{key}=", item) for key, item in _fields(value)]
        return f"{name}({_join(fields, width, depth)})" if fields else f"<{name}>"
    return ends[0] + _join(items, width, depth) + ends[1]


def _head(items: Iterable[Any]) -> list[Any]:
    return list(itertools.islice(items, _ITEMS + 1))  # one C call, so nothing changes under it


def _join(items: Iterable[tuple[str, object]], width: int, depth: int) -> str:
    parts: list[str] = []
    for label, item in items:
        if width <= 0 or not depth or len(parts) == _ITEMS:
            return ", ".join([*parts, "..."])
        parts.append(label + _show(item, width, depth - 1))
        width -= len(parts[-1]) + 2
    return ", ".join(parts)


def has_harmless_repr(cls: type) -> bool:
    if id(cls) in map(id, _SCALARS):
        return False
    module = next(one for one in cls.__mro__ if "__repr__" in vars(one)).__module__
    if module.partition(".")[0] in _HARMLESS:  # unless it is the project's module of that name
        return not app.is_own_file(app.members(app.loaded(module)).get("__file__"))
    return "." in module and module in hints.of_adapters(lambda one: one.harmless_reprs())


def is_own_class(cls: type) -> bool:
    module = cls.__module__
    return module == "__main__" or app.is_own_file(app.members(app.loaded(module)).get("__file__"))


def _fields(value: object) -> list[tuple[str, object]]:
    """The public ones. Of a library's object only the scalars, as the rest is machinery."""
    own = is_own_class(type(value))
    return [
        (key, item)
        for key, item in stored(value).items()
        if type(key) is str and key[:1] != "_"
        if own or (item is not None and _base(item, _SCALARS))
    ]


def snapshot(value: object, width: int = 2000) -> Any:
    """A copy as plain data, with a description in place of what is not plain or does not fit."""

    def copy(one: Any, depth: int) -> Any:
        nonlocal width
        cls, width = type(one), width - 4
        if one is None or cls is bool or (cls is float and one - one == 0):
            return one
        if cls is int and one.bit_length() < 2000:
            return one
        if depth and (cls is list or cls is tuple) and len(one) <= min(_ITEMS, width // 4):
            return [copy(item, depth - 1) for item in _head(one)]
        if depth and cls is dict and len(one) <= min(_ITEMS, width // 4):
            pairs = _head(one.items())
            if all(type(key) is str and len(key) < 200 for key, _ in pairs):
                return {key: copy(item, depth - 1) for key, item in pairs}
        text = cut(one, max(width, 40)) if cls is str else show(one, min(max(width, 40), 200))
        width -= len(text)
        return text

    return copy(value, 5)
