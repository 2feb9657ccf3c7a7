"""Find a running function in its file as that is now. The file is compiled, and never run."""

from __future__ import annotations

import _ast
import _thread

from ...inspect import codeflags, source
from ...inspect.codeflags import ONLY_AST, TOP_LEVEL_AWAIT
from ...inspect.errors import ProbeError
from ...inspect.frames import place
from ...inspect.wrappers import parameters
from ...runtime import threads, warningfilters
from ...runtime.changes import Changes
from ...shared import unix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

_KIND_OF_CALL = (
    codeflags.OPTIMIZED
    | codeflags.NEWLOCALS
    | codeflags.VARARGS
    | codeflags.VARKEYWORDS
    | codeflags.GENERATOR
    | codeflags.COROUTINE
    | codeflags.ITERABLE_COROUTINE
    | codeflags.ASYNC_GENERATOR
)
_DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef, _ast.Lambda)


class Definition:
    """A `def`, lambda or class in a file."""

    def __init__(self, code: CodeType, name: str, node: Any, lines: list[str]) -> None:
        self.code, self.name, self.node = code, name, node
        self.decorators = [_dotted(one) for one in getattr(node, "decorator_list", ())]
        text = lines[code.co_firstlineno - 1 : node.end_lineno]
        margin = text[0][: len(text[0]) - len(text[0].lstrip())]
        self.source = "\n".join(line.removeprefix(margin).rstrip() for line in text)


def _dotted(node: Any) -> str:
    if isinstance(node, _ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return _dotted(node.func) if isinstance(node, _ast.Call) else getattr(node, "id", "")


class _OnThisThread:
    """Matches the warnings that the calling thread causes."""

    pattern = ""

    def __init__(self) -> None:
        self._thread = _thread.get_ident()

    def match(self, text: str) -> bool:
        return _thread.get_ident() == self._thread


def read(file: str, name: str, builtins: object = None) -> list[Definition]:
    """All the definitions of that bare name."""
    lines = source.lines(file, builtins)
    # From bytes, a coding line and a byte order mark count as they do for an import.
    text = "\n".join(lines) if file.startswith(threads.EVALUATED) else unix.read(file, 4 << 20)
    if not text:
        raise ProbeError(f"{place(file)} is empty, or is no file that can be read.")
    # The app has heard this file's warnings once already.
    with Changes() as quiet:
        warningfilters.ignore(quiet, _OnThisThread(), Warning)
        try:
            tree: Any = compile(text, file, "exec", ONLY_AST | TOP_LEVEL_AWAIT, dont_inherit=True)
            module = compile(tree, file, "exec", TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            at = place(file, getattr(error, "lineno", None))
            raise ProbeError(f"{at} does not compile: {getattr(error, 'msg', error)}.") from None
    nodes = {
        min(one.lineno for one in (node, *getattr(node, "decorator_list", ()))): node
        for node in _nodes(tree)
        if getattr(node, "name", "<lambda>") == name
    }
    return [
        Definition(code, qualified, nodes[code.co_firstlineno], lines)
        for code, qualified in codes(module)
        if code.co_name == name and code.co_firstlineno in nodes
    ]


def _nodes(tree: object) -> Iterator[Any]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, _DEFINITIONS):
            yield node
        if isinstance(node, (list, _ast.AST)):
            waiting.extend(node if isinstance(node, list) else vars(node).values())


def codes(outer: CodeType, prefix: str = "") -> Iterator[tuple[CodeType, str]]:
    """The code objects within one, each with its qualified name, which 3.10 does not record."""
    for code in outer.co_consts:
        if type(code) is type(outer):
            name = prefix + code.co_name
            yield code, getattr(code, "co_qualname", name)
            yield from codes(
                code, name + (".<locals>." if code.co_flags & codeflags.OPTIMIZED else ".")
            )


def find(function: Any, file: str) -> Definition:
    """Raises ProbeError if the file has no definition of it, or several that could be it."""
    code = function.__code__
    found = read(file, code.co_name, function.__builtins__)
    found = [one for one in found if one.code.co_flags & codeflags.OPTIMIZED]
    found = [one for one in found if not any(d.endswith("overload") for d in one.decorators)]
    name = getattr(code, "co_qualname", None)
    if name is None and function.__name__ == code.co_name:
        name = next((one.name for one in found if one.name == function.__qualname__), None)
    found = [one for one in found if not name or one.name == name]
    if not found:
        raise ProbeError(f"{place(file)} has no definition of {name or code.co_name}.")
    # Namesakes: a property's getter and setter, the branches of an `if`, lambdas.
    for test in (
        lambda one: same_body(one.code, code),
        lambda one: parameters(one.code) == parameters(code),
        lambda one: one.code.co_firstlineno == code.co_firstlineno,
    ):
        found = list(filter(test, found)) or found
    if len(found) > 1 and not same_body(found[0].code, code):
        lines = ", ".join(str(one.code.co_firstlineno) for one in found)
        raise ProbeError(f"{place(file)} defines {found[0].name} more than once (lines {lines}).")
    return found[0]


def same_body(one: CodeType, other: CodeType) -> bool:
    return _essence(one) == _essence(other)


def _essence(code: Any) -> object:
    """All but the line numbers. Constants go by repr, since 1 == 1.0 == True."""
    if type(code) in (tuple, frozenset):
        parts = [repr(_essence(one)) for one in code]
        return parts if type(code) is tuple else ("set", sorted(parts))
    if not hasattr(code, "co_code"):
        return hex(code) if type(code) is int else repr(code)
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    shape = (
        code.co_flags & _KIND_OF_CALL,
        code.co_argcount,
        code.co_posonlyargcount,
        code.co_kwonlyargcount,
    )
    handlers = getattr(code, "co_exceptiontable", b"")
    constants = code.co_consts
    if "__firstlineno__" in code.co_names:  # a class body keeps its line among its constants
        constants = tuple(one for one in constants if one != code.co_firstlineno)
    return code.co_code, handlers, names, shape, _essence(constants)
