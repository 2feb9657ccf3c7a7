"""From a callable to the code behind it, through each wrapper, running none of them."""

from __future__ import annotations

import sys

from . import app, codeflags, hints, render, source
from .attributes import Function, stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_Method = type((lambda: 0).__get__(0))
_DEEPEST = 50


def layers(outer: object) -> list[Any]:
    """`outer` and all that it wraps, outermost first. Binding a method adds no layer."""
    found: list[Any] = []
    one: Any = outer
    while one is not None and len(found) < _DEEPEST and not any(one is seen for seen in found):
        if issubclass(type(one), (_Method, classmethod, staticmethod)):
            one = one.__func__
        else:
            found.append(one)
            one = _inside(one)
    return found


def _inside(one: Any) -> object:
    cls = type(one)
    if issubclass(cls, (type, type(sys))):
        return None
    if issubclass(cls, property):
        return one.fget
    if cls is Function:
        known = next(iter(hints.of_adapters(lambda adapter: adapter.unwrap(one))), None)
        return known or vars(one).get("__wrapped__") or _closed_over(one)
    attributes = stored(one)
    if "__wrapped__" in attributes:
        return attributes["__wrapped__"]
    if any(
        base.__name__ in ("partial", "partialmethod", "cached_property") for base in cls.__mro__
    ):
        return attributes.get("real_func") or one.func
    return None


def _closed_over(function: Any) -> object:
    """A decorator without `wraps` shows by its shape: it holds one function, which was defined
    elsewhere, and takes `*args` or that function's own parameters."""
    held_functions = [one for one in stored(function).values() if type(one) in (Function, _Method)]
    if len(held_functions) != 1:
        return None
    inner, code = held_functions[0], function.__code__
    if (
        getattr(inner, "__qualname__", "").rpartition(".")[0]
        == function.__qualname__.rpartition(".")[0]
    ):
        return None
    alike = type(inner) is Function and parameters(inner.__code__) == parameters(code) != ()
    return inner if code.co_flags & codeflags.VARARGS or alike else None


def function_of(layer: Any) -> Any:
    """The Python function that runs when this layer is called, if there is one."""
    if type(layer) is Function:
        return layer
    if issubclass(type(layer), type):
        return None
    call = next(
        (vars(cls)["__call__"] for cls in type(layer).__mro__ if "__call__" in vars(cls)), 0
    )
    return call if type(call) is Function else None


def parameters(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & codeflags.VARARGS) + bool(code.co_flags & codeflags.VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def true_name(one: Any) -> str:
    """A function's name by its code and its globals, which `functools.wraps` does not change."""
    if type(one) is Function:
        code = one.__code__
        name = one.__qualname__ if one.__name__ == code.co_name else code.co_name
        return f"{one.__globals__.get('__name__')}.{getattr(code, 'co_qualname', name)}"
    if issubclass(type(one), type(sys)):
        return str(app.members(one).get("__name__"))
    if type(one).__name__ in (
        "builtin_function_or_method",
        "method_descriptor",
        "wrapper_descriptor",
    ):
        return ".".join(filter(None, [getattr(one, "__module__", None), one.__qualname__]))
    return render.type_name(one if issubclass(type(one), type) else type(one))


def location(one: Any, files: source.Files) -> tuple[str | None, int | None]:
    """The file and first line of a function, module or class, or of an object's class."""
    if type(one) is Function:
        return one.__code__.co_filename, one.__code__.co_firstlineno
    if issubclass(type(one), type(sys)):
        return app.members(one).get("__file__"), None
    cls = one if issubclass(type(one), type) else type(one)
    file = app.members(sys.modules.get(vars(cls).get("__module__", ""))).get("__file__")
    if type(file) is not str or not file.endswith(".py") or not cls.__flags__ & codeflags.HEAP_TYPE:
        return None, None
    if line := vars(cls).get("__firstlineno__"):  # since 3.13
        return file, line
    heads = tuple(f"class {cls.__name__}{sign}" for sign in "(:[")
    numbers = (n for n, text in enumerate(files.lines(file), 1) if text.lstrip().startswith(heads))
    return file, next(numbers, None)
