"""`probe.instances` and `probe.subclasses`. No lazy object is evaluated."""

from __future__ import annotations

from ....inspect import app, codeflags, render, source
from ....inspect.errors import ProbeError
from ....inspect.frames import place
from ....inspect.values import show
from ....inspect.wrappers import location
from ....runtime import control
from ....shared import jsontext
from ....shared.text import counted
from ...results import Row, lay_out, printed
from . import garbage, ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_DESCRIBED = 1000


class Objects(jsontext.Described):
    """A list of the objects themselves. As text and in `--json`, a row for each."""

    __module__ = "probe"

    def __init__(self, title: str, objects: list[Any], describe: Callable[[Any], Row]) -> None:
        super().__init__(objects)
        self.title, self._describe = title, describe

    @property
    def rows(self) -> list[Row]:
        return [self._describe(one) for one in self[:_DESCRIBED]]

    def __repr__(self) -> str:
        rows = self.rows
        return printed([self.title, *lay_out(" ".join(rows[0]) if rows else "", rows, len(self))])


def _class(given: Any) -> type:
    if issubclass(type(given), type):
        return given  # type: ignore[no-any-return]
    if type(given) is not str:
        raise ProbeError(f"this takes a class or its name, not {show(given)}.")
    named = [(render.type_name(cls), cls) for cls in _all_classes()]
    found = [(name, cls) for name, cls in named if name == given]
    found = found or [(name, cls) for name, cls in named if name.endswith(f".{given}")]
    # `sessionmaker` and its like make a subclass with the name of its base.
    known = {(name, id(cls)) for name, cls in found}
    found = [(name, cls) for name, cls in found if (name, id(cls.__base__)) not in known]
    if len(found) != 1:
        names = " or ".join(sorted(name for name, _ in found)[:10])
        raise ProbeError(f"{given!r} could be {names}." if found else f"no class is {given!r}.")
    return found[0][1]


def _all_classes() -> list[type]:
    return [cls for cls in app.subclasses(object) if not ours.is_our_class(cls)]


def instances(cls: object) -> Objects:
    """The live instances of a class and of its subclasses, as a list of the objects themselves.

    `cls` is a class or its name. The table shows each object's fields, and calls no repr that
    could load something.
    """
    found = _class(cls)
    name = render.type_name(found)
    if not found.__flags__ & codeflags.HEAP_TYPE:
        raise ProbeError(
            f"instances of the built-in {name} cannot be listed; see probe.holders({name})."
        )
    garbage.collect()
    garbage.note_frozen()
    recorded = {key for key, one in ours.held_only_by_us().items() if issubclass(type(one), found)}
    objects = app.instances(found)
    if recorded:
        objects = [one for one in objects if id(one) not in recorded]
        control.note(f"{len(recorded):,} more are left out, since only our recordings hold them.")
    return Objects(
        f"{counted(len(objects), 'instance')} of {name}",
        objects,
        lambda one: Row(id=hex(id(one)), value=show(one)),
    )


def subclasses(cls: object) -> Objects:
    """All the loaded classes that derive from a class, at any depth, as a list of the classes."""
    base = _class(cls)
    classes = [one for one in app.subclasses(base)[1:] if not ours.is_our_class(one)]
    files = source.Files()

    def describe(one: type) -> Row:
        file, line = location(one, files)
        bases = [parent.__name__ for parent in one.__bases__]
        return Row(name=render.type_name(one), bases=bases, at=file and place(file, line))

    title = f"{counted(len(classes), 'subclass', 'subclasses')} of {render.type_name(base)}"
    return Objects(title, classes, describe)
