"""Which objects are alive only because of us, so that a recording never looks like a leak."""

from __future__ import annotations

import collections
import gc
import sys
from types import FrameType, FunctionType, ModuleType

from ....inspect import app
from ....runtime import atomic, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_MOST_OBJECTS = 200_000  # what lies beyond these counts as the app's
_module_of = type.__dict__["__module__"].__get__


def _is_our_name(name: object) -> bool:
    return type(name) is str and (name == "probe" or name.startswith(threads.PACKAGE))


def is_our_class(cls: type) -> bool:
    try:
        return _is_our_name(_module_of(cls))
    except AttributeError:
        return False


def is_ours(one: Any) -> bool:
    """Is it a module, class, function or frame of the server, or an instance of such a class?"""
    cls = type(one)
    if cls is FunctionType:
        return _is_our_name(one.__globals__.get("__package__"))
    if cls is FrameType:
        return _is_our_name(atomic.attribute(one, "f_globals").get("__package__"))
    if cls is ModuleType:
        return _is_our_name(app.members(one).get("__name__"))
    return is_our_class(one if issubclass(cls, type) else cls)


def _is_a_border(one: Any) -> bool:
    """The app's definitions and any namespace lead to the whole heap, and are never ours."""
    if type(one) is dict:
        return "__builtins__" in one and not _is_our_name(one.get("__package__"))
    return issubclass(type(one), (type, ModuleType, FunctionType)) and not is_ours(one)


def _within_reach() -> tuple[dict[int, object], collections.Counter[int]]:
    """What our modules lead to, by id, and how many references each has from among those."""
    level: list[object] = [__import__(threads.PACKAGE)]
    found = {id(level[0]): level[0]}
    references: collections.Counter[int] = collections.Counter()
    while level:
        following = []
        for start in range(0, len(level), 100):
            for one in gc.get_referents(*level[start : start + 100])[:_MOST_OBJECTS]:
                if id(one) in found:
                    references[id(one)] += 1
                elif len(found) < _MOST_OBJECTS and can_hold(one) and not _is_a_border(one):
                    found[id(one)], references[id(one)] = one, 1
                    following.append(one)
        level = following
    return found, references


def can_hold(one: object) -> bool:
    """The collector does not track a dict or tuple that holds only such things as bytes."""
    return gc.is_tracked(one) or type(one) is dict or type(one) is tuple


def _counts(objects: Iterable[object]) -> list[int]:
    """Reference counts, without that of the collection which we ask about."""
    (own,) = map(sys.getrefcount, [object()])
    return [count - own for count in map(sys.getrefcount, objects)]


def held_only_by_us() -> dict[int, object]:
    """Those objects by id, found by the collector's own reasoning.

    Of all that we lead to, an object with more references than we can account for has one from the
    app. So has everything that it leads to. The rest is ours. A session's variables are not: they
    are the user's. Call this before taking references of your own to the app's objects.
    """
    found, references = _within_reach()
    counts = zip(list(found), _counts(found.values()), strict=True)
    level = [found[key] for key, count in counts if count > references[key]]
    while level:
        apps = [one for one in level if not is_ours(one) and not _is_our_globals(one)]
        apps = [one for one in apps if found.pop(id(one), None) is not None]
        level = [one for one in gc.get_referents(*apps) if id(one) in found]
    return found


def _is_our_globals(one: object) -> bool:
    return type(one) is dict and _is_our_name(one.get("__package__"))
