"""`probe.reload` and `probe.undo`: swap a function's code object, which every alias shares."""

from __future__ import annotations

import ast
import dis
import posix

from ... import adapters
from ...events import calls
from ...inspect import app, codeflags
from ...inspect.errors import ProbeError
from ...inspect.frames import place
from ...inspect.values import show
from ...inspect.wrappers import function_of, layers, parameters, true_name
from ...runtime import control, threads
from ...runtime.changes import Changes
from ...shared import mounts
from ...shared.text import counted
from ..results import Row, Table
from . import definitions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    Body = tuple[CodeType, Any, Any]  # the code, its defaults and its keyword defaults

_KINDS = {
    codeflags.GENERATOR: "a generator",
    codeflags.COROUTINE: "async",
    codeflags.ASYNC_GENERATOR: "an async generator",
}
_originals: dict[Any, tuple[Body, Changes]] = {}  # by function: its body, and what puts that back


def reload(func: object, file: object = None) -> Table:
    """Take a function's body from its file, in place, so that every alias sees it.

    The file is not run, and decorators are not applied again; the project's wrappers around the
    function are reloaded with it. `file=` reads an edited copy instead, which no auto-reloader
    sees. Calls under way finish on the old body. probe.undo() and detach put it back,
    and a forked child starts with the old one.
    """
    found = layers(func)
    target = function_of(found[-1]) if found else None
    if target is None:
        hint = " Name one of its methods." if found and issubclass(type(found[-1]), type) else ""
        raise ProbeError(f"{show(func)} is not a function written in Python.{hint}")
    wrappers = filter(None, map(function_of, found[:-1]))
    own = [one for one in wrappers if app.is_own_file(_file_of(one)) and not _is_ours(one)]
    copy = None if file is None else _absolute(file)
    notes: list[str] = []
    plans = [(one, _plan(one, _file_of(one), notes)) for one in own if not copy]
    plans.append((target, _plan(target, copy or _file_of(target), notes)))
    plans = [(one, body) for one, body in plans if _differs(one, body)]
    if not plans:
        at = place(copy or _file_of(target))
        return Table(
            f"nothing to reload: {at} has the body of {true_name(target)} that runs", "", [], notes
        )
    for function, body in plans:
        control.shielded(_replace, function, body)
    if any(type(one).__name__ == "_lru_cache_wrapper" for one in found):
        notes.append("It has an lru_cache, whose entries stay: call its cache_clear().")
    return _table("reloaded", [function for function, _ in plans], notes)


def undo(func: object = None) -> Table:
    """Put back the bodies that probe.reload swapped: all of them, or those of `func`."""
    wanted = list(_originals) if func is None else map(function_of, layers(func))
    functions = [one for one in wanted if one in _originals]
    for function in functions:
        _originals[function][1].undo()
    return _table("restored", functions, []) if functions else Table("nothing to undo", "")


def _table(verb: str, functions: list[Any], notes: list[str]) -> Table:
    rows = [
        Row(
            function=true_name(one), at=place(one.__code__.co_filename, one.__code__.co_firstlineno)
        )
        for one in functions
    ]
    return Table(f"{verb} {counted(len(rows), 'function')}", "function at", rows, notes)


def _is_ours(function: Any) -> bool:
    return true_name(function).startswith(threads.PACKAGE)


def _absolute(file: Any) -> str:
    path = str(posix.fspath(file))
    return mounts.opened(path) if path.startswith("/") else f"{posix.getcwd()}/{path}"


def _body(function: Any) -> Body:
    return calls.plain(function.__code__), function.__defaults__, function.__kwdefaults__


def _file_of(function: Any) -> str:
    return (_originals[function][0] if function in _originals else _body(function))[0].co_filename


def _differs(function: Any, body: Body) -> bool:
    def values(one: Body) -> list[Any]:
        return [*(one[1] or ()), *(one[2] or {}).values()]

    same_defaults = list(map(id, values(body))) == list(map(id, values(_body(function))))
    return not (same_defaults and definitions.same_body(body[0], _body(function)[0]))


def _replace(function: Any, body: Body) -> None:
    if function not in _originals:
        changes = Changes(f"the reloaded body of {true_name(function)}")
        _originals[function] = _body(function), changes
        changes.add(lambda: _swap(function, _originals.pop(function)[0]))
    _swap(function, body)


def _swap(function: Any, body: Body) -> None:
    function.__code__, function.__defaults__, function.__kwdefaults__ = body
    calls.follow(function)


def _plan(function: Any, file: str, notes: list[str]) -> Body:
    """The new body, or a refusal. Nothing changes here."""
    old = calls.plain(function.__code__)
    try:
        if file.startswith("<"):
            raise ProbeError(f"it was defined in {file}, which is no file.")
        definition = definitions.find(function, file)
        _check(function, old, definition.code)
        return definition.code, *_defaults(function, definition.node.args, notes)
    except ProbeError as error:
        raise ProbeError(f"cannot reload {true_name(function)}: {error} Nothing changed.") from None


def _check(function: Any, old: CodeType, new: CodeType) -> None:
    before, after = _kind(old), _kind(new)
    if before != after:
        raise ProbeError(f"it was {before} and is now {after}, which its callers do not expect.")
    if _signature(old) != _signature(new):
        raise ProbeError(
            f"its parameters changed from ({_signature(old)}) to ({_signature(new)}), and callers "
            "and frameworks rely on the old ones. That takes a restart."
        )
    if old.co_freevars != new.co_freevars:
        before, after = (
            ", ".join(code.co_freevars).replace("__class__", "super()") or "nothing"
            for code in (old, new)
        )
        raise ProbeError(f"it closed over {before} and now needs {after}; a closure is fixed.")
    known = {*function.__globals__, *function.__builtins__, *_globals(new, "STORE_GLOBAL")}
    if missing := sorted(_globals(new, "LOAD_GLOBAL") - _globals(old, "LOAD_GLOBAL") - known):
        raise ProbeError(
            f"it now uses {', '.join(missing)}, which the running module lacks. Import or define "
            "that inside the function, or set it on the module first."
        )


def _kind(code: CodeType) -> str:
    return next((kind for flag, kind in _KINDS.items() if code.co_flags & flag), "a plain function")


def _signature(code: CodeType) -> str:
    names = list(parameters(code))
    rest = ["**" + names.pop()] if code.co_flags & codeflags.VARKEYWORDS else []
    star = ["*"] if code.co_kwonlyargcount else []
    if code.co_flags & codeflags.VARARGS:
        star = ["*" + names.pop()]
    only, count = code.co_posonlyargcount, code.co_argcount
    slash = ["/"] if only else []
    return ", ".join([*names[:only], *slash, *names[only:count], *star, *names[count:], *rest])


def _globals(code: CodeType, operation: str) -> set[str]:
    every = [code, *(inner for inner, _ in definitions.codes(code))]
    return {i.argval for one in every for i in dis.get_instructions(one) if i.opname == operation}


def _defaults(function: Any, arguments: Any, notes: list[str]) -> tuple[Any, Any]:
    """A constant is taken from the file. Any other default keeps the value that it has."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    current = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
    current.update(function.__kwdefaults__ or {})

    def value(name: str, node: Any) -> object:
        try:
            new = ast.literal_eval(node)
        except (ValueError, TypeError):
            if name in current:
                notes.append(f"The default of {name} is no literal, so an edit of it is not taken.")
                return current[name]
            raise ProbeError(f"the new default of {name} is not a literal.") from None
        # A list or dict may have been filled since, and be the function's memory.
        same = type(current.get(name, ...)) is type(new) and name in current
        if same and current[name] == new:
            return current[name]
        if same and not new.__hash__:
            notes.append(f"The default of {name} stays {show(current[name])}, unlike the file's.")
            return current[name]
        keepers = " or ".join(adapters.collect(lambda adapter: adapter.default_caveats()))
        caveat = f", which {keepers} gets only at a restart" if keepers else ""
        notes.append(f"{name} has a new default{caveat}.")
        return new

    named = names[len(names) - len(arguments.defaults) :]
    keywords = zip(parameters(code)[code.co_argcount :], arguments.kw_defaults, strict=False)
    return (
        tuple(map(value, named, arguments.defaults)) or None,
        {name: value(name, node) for name, node in keywords if node is not None} or None,
    )
