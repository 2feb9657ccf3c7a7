"""`probe.instances`, `probe.subclasses` and `probe.heap`. No lazy object is evaluated."""

from __future__ import annotations

import collections
import gc
import itertools
import sys
import time

from ...handoff import collecting
from ...inspect import app, codeflags, render, source
from ...inspect.errors import ProbeError
from ...inspect.frames import place
from ...inspect.values import show
from ...inspect.wrappers import location
from ...runtime import control, threads
from ...shared.text import counted
from ..results import Row, Table, lay_out, printed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_DESCRIBED = 1000
_last_look: tuple[float, dict[str, int]] | None = None


class Objects(list["Any"]):
    """To code, a list of the objects themselves. As text and in `--json`, a row for each.

    The rows are what the list stores, since that is what becomes JSON.
    """

    __module__ = "probe"

    def __init__(self, title: str, objects: list[Any], describe: Callable[[Any], Row]) -> None:
        self.title, self._objects = title, objects
        self.rows = [describe(one) for one in objects[:_DESCRIBED]]
        super().__init__(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self._objects[index]

    def __iter__(self) -> Iterator[Any]:
        yield from self._objects

    def __reversed__(self) -> Iterator[Any]:
        yield from reversed(self._objects)

    def __len__(self) -> int:
        return len(self._objects)

    def __contains__(self, wanted: object) -> bool:
        return any(one is wanted for one in self._objects)

    def __eq__(self, other: object) -> bool:
        return self._objects == other

    def __ne__(self, other: object) -> bool:
        return self._objects != other

    def __add__(self, other: Any) -> Any:
        return [*self, *other]

    def __radd__(self, other: Any) -> Any:
        return [*other, *self]

    def copy(self) -> list[Any]:
        return list(self)

    def pop(self, index: Any = -1) -> Any:
        return self._objects.pop(index)

    def index(self, *arguments: Any) -> int:
        return self._objects.index(*arguments)

    def sort(self, **options: Any) -> None:
        self._objects.sort(**options)

    def __repr__(self) -> str:
        columns = " ".join(self.rows[0]) if self.rows else ""
        return printed([self.title, *lay_out(columns, self.rows, len(self))])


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
    return [cls for cls in app.subclasses(object) if not _is_ours(cls)]


def _is_ours(cls: type) -> bool:
    module = vars(cls).get("__module__")
    return type(module) is str and (module == "probe" or module.startswith(threads.PACKAGE))


def _collect() -> None:
    """Garbage is not alive."""
    if not collecting.collect():
        why = "the main thread was not free" if gc.isenabled() else "the app has collection off"
        control.note(f"this may include garbage, which could not be collected: {why}.")


def instances(cls: object) -> Objects:
    """The live instances of a class and of its subclasses, as a list of the objects themselves.

    `cls` is a class or its name. The table shows each object's fields, and calls no repr that
    could load something.
    """
    found = _class(cls)
    name = render.type_name(found)
    if not found.__flags__ & codeflags.HEAP_TYPE:
        raise ProbeError(f"instances of the built-in {name} cannot be listed; see probe.heap().")
    _collect()
    objects = app.instances(found)
    return Objects(
        f"{counted(len(objects), 'instance')} of {name}",
        objects,
        lambda one: Row(id=hex(id(one)), value=show(one)),
    )


def subclasses(cls: object) -> Objects:
    """All the loaded classes that derive from a class, at any depth, as a list of the classes."""
    base = _class(cls)
    classes = [one for one in app.subclasses(base)[1:] if not _is_ours(one)]
    files = source.Files()

    def describe(one: type) -> Row:
        file, line = location(one, files)
        bases = [parent.__name__ for parent in one.__bases__]
        return Row(name=render.type_name(one), bases=bases, at=file and place(file, line))

    title = f"{counted(len(classes), 'subclass', 'subclasses')} of {render.type_name(base)}"
    return Objects(title, classes, describe)


def _types_of_all_objects() -> list[type]:
    """The list from `gc.get_objects` holds tuples that other threads are still building, and they
    fail if they go on while it lives. Here it is made, read and dropped within one C call, with no
    collection that could run Python code, so the GIL is never given up."""
    objects = itertools.chain.from_iterable(itertools.starmap(gc.get_objects, [()]))
    types, enabled = map(type, objects), gc.isenabled()
    try:
        gc.disable()
        return list(types)
    finally:
        if enabled:
            gc.enable()


def _types_of_own_objects() -> list[type]:
    """With no GIL nothing holds the other threads back, so the whole heap is out of reach."""
    modules = app.own_modules()
    own = {id(cls): cls for cls in _all_classes() if vars(cls).get("__module__") in list(modules)}
    return [type(one) for one in gc.get_referrers(*own.values()) if id(type(one)) in own]


def heap() -> Table:
    """Count the live objects by type. From the second call on, the types that grew come first.

    Each row has type, count and grew (since the last call, from any session). It counts what the
    garbage collector tracks, so no strings or numbers. The app pauses while it counts.
    """
    global _last_look
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    _collect()
    types = _types_of_all_objects() if has_gil else _types_of_own_objects()
    by_id = dict(zip(map(id, types), types, strict=True))  # a metaclass may define __hash__
    counts: dict[str, int] = collections.Counter()
    for key, number in collections.Counter(map(id, types)).items():
        if not _is_ours(by_id[key]):
            counts[render.type_name(by_id[key])] += number
    (then, before), _last_look = _last_look or (0.0, None), (time.monotonic(), counts)
    rows = [
        Row(
            type=name,
            count=counts[name],
            grew=None if before is None else counts[name] - before[name],
        )
        for name in {**counts, **(before or {})}
    ]
    rows.sort(key=lambda row: (-(row["grew"] or 0), -row["count"]))
    title = f"{counted(sum(counts.values()), 'object')} of {counted(len(counts), 'type')}"
    notes = [] if has_gil else ["Without the GIL, only the project's own classes are counted."]
    if before is None:
        notes.append("Call it again to see which types grew.")
    else:
        change = sum(counts.values()) - sum(before.values())
        title += f", {change:+,} in {time.monotonic() - then:.0f} s"
        rows = [row for row in rows if row["grew"]]
    return Table(title, "count grew type", rows[:50], notes)
