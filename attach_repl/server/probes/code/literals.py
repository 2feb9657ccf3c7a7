"""Tell a module's constants from its state, so that a reload updates only the constants."""

from __future__ import annotations

import ast
import dis
import marshal
import sys

from ...inspect import source
from ...inspect.running import stacks
from ...shared import unix
from . import definitions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

NO_LITERAL = object()
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault"}
_MUTATORS |= {"pop", "popitem", "remove", "discard", "clear", "sort", "reverse"}


def unedited(file: definitions.File, scope: dict[str, Any]) -> set[str]:
    """The globals whose assignment is known to be the same as when the app loaded the module."""
    before, now = _as_loaded(scope), _assignments(file.code)
    if before is None:
        return set(now) if source.written_since_start(file.file) is False else set()
    return {name for name, steps in _assignments(before).items() if now.get(name) == steps}


def _as_loaded(scope: dict[str, Any]) -> CodeType | None:
    """The module's own code, if it still runs, or if its cache is from before any edit."""
    for call in stacks.of_main_thread():
        if call.globals is scope and call.code.co_name == "<module>":
            return call.code
    data = unix.read(getattr(scope.get("__spec__"), "cached", None) or "", 16 << 20)
    magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER
    source_written = int.from_bytes(data[8:12], "little")  # if the four bytes before it are zero
    if data[:8] != magic + bytes(4) or source_written > (source.started() or 0):
        return None
    code: CodeType = marshal.loads(data[16:])
    return code


def _assignments(code: CodeType) -> dict[str, list[str]]:
    """The instructions that lead up to each assignment of a global."""
    found: dict[str, list[str]] = {}
    steps: list[str] = []
    for one in dis.get_instructions(code):
        if one.opname in ("STORE_NAME", "STORE_GLOBAL", "POP_TOP"):
            found[one.argval], steps = steps, []
        elif one.opname not in ("EXTENDED_ARG", "NOP"):
            steps.append(f"{one.opname} {one.argval!r}")
    return found


def writes(tree: Any) -> dict[str, int]:
    """How many places assign, delete or visibly change each global."""
    names = [one.id for one in _at_module_level(tree) if _is_written_name(one)]
    mutated = []
    for node in definitions.nodes(tree):
        changed = getattr(node, "value", None)
        if isinstance(node, ast.Global):
            names += node.names
        elif isinstance(changed, ast.Name) and (
            (isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load))
            or (isinstance(node, ast.Attribute) and node.attr in _MUTATORS)
        ):
            mutated.append(changed.id)
    return {name: names.count(name) + mutated.count(name) for name in set(names)}


def _at_module_level(node: Any) -> list[Any]:
    scopes = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
    children = [one for one in ast.iter_child_nodes(node) if not isinstance(one, scopes)]
    return [node, *(inner for child in children for inner in _at_module_level(child))]


def _is_written_name(node: Any) -> bool:
    return isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)


def is_rebound(file: definitions.File, name: str) -> bool:
    """Does the module's own top level assign or delete it again? Then its literal is not final."""
    return sum(_is_written_name(one) and one.id == name for one in _at_module_level(file.tree)) > 1


def literal(node: Any) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return NO_LITERAL


def is_plain(value: Any, depth: int = 10) -> bool:
    """Could a literal have given it? Comparing such a value runs none of the app's code."""
    cls = type(value)
    if cls is dict:
        return is_plain(list(value.items()), depth)
    if any(cls is one for one in (list, tuple, set)):
        return depth > 0 and all(is_plain(item, depth - 1) for item in list(value))
    return value is None or any(cls is one for one in (bool, int, float, complex, str, bytes))


def may_have_grown(literal: Any, value: Any) -> bool:
    """Is the value a container that has all that the literal has, and more?"""
    if type(literal) is not type(value) or type(value) not in (dict, list, set):
        return False
    return len(value) > len(literal) and all(item in value for item in literal)
