"""Compile evaluated code so that its last expression is the value, and keep its text."""

from __future__ import annotations

import itertools

from ..runtime import threads
from ..shared import unix
from .codeflags import COROUTINE, ONLY_AST, TOP_LEVEL_AWAIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_KEPT = 200  # texts that define functions, in each session
_numbers = itertools.count(1)


def new_filename() -> str:
    return f"{threads.EVALUATED}{next(_numbers)}>"


def _compile(source: Any, filename: str, mode: str, flags: int = 0) -> Any:
    return compile(source, filename, mode, flags | TOP_LEVEL_AWAIT, dont_inherit=True, optimize=0)


class Program:
    def __init__(self, text: str, filename: str, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._parts: list[CodeType] = []
        self.has_value = True
        try:
            self._parts.append(_compile(text, filename, "eval"))  # the usual case, and quicker
        except SyntaxError:
            pass
        if not self._parts:
            self._compile_statements(text, filename)
        self.is_async = any(part.co_flags & COROUTINE for part in self._parts)
        defines = any(type(c) is type(part) for part in self._parts for c in part.co_consts)
        namespace["__builtins__"].sources[filename] = text, defines

    def _compile_statements(self, text: str, filename: str) -> None:
        import _ast

        tree = _compile(text, filename, "exec", ONLY_AST)
        self.has_value = bool(tree.body) and isinstance(tree.body[-1], _ast.Expr)
        last = _ast.Expression(tree.body.pop().value) if self.has_value else None
        self._parts.append(_compile(tree, filename, "exec"))
        if last is not None:
            self._parts.append(_compile(last, filename, "eval"))

    def run(self) -> object:
        value = None
        for part in self._parts:
            value = eval(part, self._namespace)
        return value

    async def run_async(self) -> object:
        value = None
        for part in self._parts:
            value = eval(part, self._namespace)
            if part.co_flags & COROUTINE:
                value = await value
        return value


def release(filename: str, namespace: dict[str, Any]) -> None:
    """Forget a text that no later traceback can pass through, and the oldest of the others."""
    sources = getattr(namespace.get("__builtins__"), "sources", {})
    if not sources.get(filename, ("", True))[1]:
        del sources[filename]
    if len(sources) > _KEPT:
        del sources[next(iter(sources))]


def lines(filename: str, builtins: object) -> list[str]:
    """The text of a file, or of evaluated code, given the builtins of a frame or function of it."""
    if filename.startswith(threads.EVALUATED):
        text: str = getattr(builtins, "sources", {}).get(filename, ("",))[0]
    else:
        text = unix.read(filename, 4 << 20).decode("utf-8", "replace")
    return text.split("\n")


class Files(dict[str, list[str]]):
    """Reads each file once, for as long as one answer takes."""

    def lines(self, filename: str, builtins: object = None) -> list[str]:
        if filename not in self:
            self[filename] = lines(filename, builtins)
        return self[filename]

    def line(self, filename: str, number: int, builtins: object) -> str:
        """Without its indent; empty if there is no such line."""
        return "".join(self.lines(filename, builtins)[number - 1 : number]).strip()
