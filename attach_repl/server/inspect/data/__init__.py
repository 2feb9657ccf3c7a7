"""What well-known kinds of object amount to. These load only when an answer needs them."""

from __future__ import annotations

from .. import app
from ..attributes import bases, class_dict, class_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from typing import Any


def known_base(cls: type, names: Container[str]) -> tuple[str, Any]:
    """The nearest base that is among those `package.Class` names, and its name.

    A project's module that is named like a library does not count.
    """
    for base in bases(cls):
        module = class_dict(base).get("__module__")
        if type(module) is not str:  # a class written in C has it in its full name
            module = type.__dict__["__module__"].__get__(base)
        name = f"{str(module).partition('.')[0].lstrip('_')}.{class_name(base)}"
        if name in names and not app.is_own_file(app.members(app.loaded(module)).get("__file__")):
            return name, base
    return "", None
