"""Compile evaluated code so that its last expression is the value, and so that it can be stopped.

A check for a stop goes at the start of each turn of a loop or comprehension, and before each
statement outside functions. An exception there is like any other: every `with` and `finally` that
has begun will run. So there is none inside a `finally`, or before a `try` that may pair with an
`acquire` just above it.
"""

from __future__ import annotations

import _ast
import sys

from ..inspect.codeflags import COROUTINE, ONLY_AST, TOP_LEVEL_AWAIT
from ..runtime import control, stopping
from ..shared.catalog import PROBES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_PLACEHOLDER = "<attach-repl: the check for a stop>"
_LOOPS = (_ast.For, _ast.AsyncFor, _ast.While)
_SCOPES = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_MANUAL_LOCKING = {"acquire", "release", "__enter__", "__exit__"}


class _StopCheck:
    """A constant of the compiled code, not a name, so a function works wherever it ends up."""

    __slots__ = ("waiting",)

    def __init__(self) -> None:
        self.waiting = stopping.waiting  # empty nearly always, and so the check costs little

    def check(self) -> None:
        if not isinstance(sys.exc_info()[1], stopping.Stopped):  # else this is its clean-up
            control.check()

    def __reduce__(self) -> Any:
        """For a function that is pickled by value, and runs where there is no server of ours."""
        return type(sys.implementation), (), {"waiting": False}


_STOP_CHECK = _StopCheck()


class Program:
    def __init__(self, text: str, filename: str) -> None:
        self._filename = filename
        self._parts: list[CodeType] = []
        self.has_value = True
        if "for" not in text:
            try:
                self._parts.append(self._compile(text, "eval"))  # the usual case, and quicker
            except SyntaxError:
                pass
        if not self._parts:
            self._compile_statements(text)
        self._text = text
        self.is_async = any(part.co_flags & COROUTINE for part in self._parts)
        self.defines_code = any(type(c) is type(one) for one in self._parts for c in one.co_consts)

    def _compile(self, source: Any, mode: str, flags: int = 0) -> Any:
        flags |= TOP_LEVEL_AWAIT
        return compile(source, self._filename, mode, flags, dont_inherit=True, optimize=0)

    def _compile_statements(self, text: str) -> None:
        tree = self._compile(text, "exec", ONLY_AST)
        self.has_value = bool(tree.body) and isinstance(tree.body[-1], _ast.Expr)
        _add_checks(tree, has_comprehensions="for" in text)
        last = _ast.Expression(tree.body.pop().value) if self.has_value else None
        self._parts.append(_fill_in(self._compile(tree, "exec")))
        if last is not None:
            self._parts.append(_fill_in(self._compile(last, "eval")))

    @property
    def locks_by_hand(self) -> bool:
        """Then even a stop between its own lines may come before a `release`."""
        return any(f".{name}(" in self._text for name in _MANUAL_LOCKING)

    @property
    def only_reads(self) -> bool:
        """Is it a bare call of a probe that runs none of the app's code?"""
        if not self._text.startswith("probe."):
            return False
        statements = self._compile(self._text, "exec", ONLY_AST).body
        call: Any = getattr(statements[0], "value", None) if len(statements) == 1 else None
        if not isinstance(call, _ast.Call) or not isinstance(call.func, _ast.Attribute):
            return False
        given = [call.func.value, *call.args, *(keyword.value for keyword in call.keywords)]
        is_bare = all(isinstance(one, (_ast.Name, _ast.Constant)) for one in given)
        return is_bare and call.func.attr in PROBES and PROBES[call.func.attr].reads_only

    def run(self, namespace: dict[str, Any]) -> object:
        value = None
        for part in self._parts:
            value = eval(part, namespace)
        return value

    async def run_async(self, namespace: dict[str, Any]) -> object:
        value = None
        for part in self._parts:
            value = eval(part, namespace)
            if part.co_flags & COROUTINE:
                value = await value
        return value


def _add_checks(tree: Any, has_comprehensions: bool) -> None:
    """With a stack of its own, since a long expression is deeper than the recursion limit."""
    waiting: list[tuple[Any, bool]] = [(tree, True)]  # a node, and is it outside any function?
    while waiting:
        node, outside = waiting.pop()
        outside = outside and not isinstance(node, _SCOPES)
        for field, value in vars(node).items():
            children = value if type(value) is list else [value]
            if field == "finalbody" or not children:
                continue
            waiting += [
                (child, outside)
                for child in children
                if isinstance(child, _ast.AST)
                if has_comprehensions or not isinstance(child, _ast.expr)
            ]
            if isinstance(children[0], _ast.stmt):
                is_turn = isinstance(node, _LOOPS) and field == "body"
                children[:] = _with_checks(children, is_turn, outside)
        if isinstance(node, _ast.comprehension):
            check = _at(node.iter, _ast.UnaryOp, _ast.Not(), _check(node.iter))
            node.ifs.insert(0, check)


def _with_checks(block: list[Any], before_first: bool, between: bool) -> list[Any]:
    checked = []
    for index, statement in enumerate(block):
        follows_acquire = hasattr(statement, "finalbody")
        is_directive = getattr(statement, "module", None) == "__future__"
        if (between and not (follows_acquire or is_directive)) if index else before_first:
            checked.append(_at(statement, _ast.Expr, _check(statement)))
        checked.append(statement)
    return checked


def _check(place: Any) -> Any:
    """The expression `CHECK.waiting and CHECK.check()`, which is false unless it raises."""

    def part(name: str) -> Any:
        constant = _at(place, _ast.Constant, _PLACEHOLDER)
        return _at(place, _ast.Attribute, constant, name, _ast.Load())

    call = _at(place, _ast.Call, part("check"), [], [])
    return _at(place, _ast.BoolOp, _ast.And(), [part("waiting"), call])


def _at(place: Any, kind: Any, *fields: object) -> Any:
    line, column = place.lineno, place.col_offset
    return kind(*fields, lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)


def _fill_in(code: CodeType) -> CodeType:
    """The compiler takes only literals as constants, so the check goes in afterwards."""

    def filled(constant: Any) -> object:
        if type(constant) is type(code):
            return _fill_in(constant)
        return _STOP_CHECK if type(constant) is str and constant == _PLACEHOLDER else constant

    return code.replace(co_consts=tuple(map(filled, code.co_consts)))
