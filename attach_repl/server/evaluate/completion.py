"""Completions for the prompt, on the listener's thread.

None of the app's code may run here: no property, `__getattr__`, `__dir__`, `__eq__` or metaclass.
So objects are read through the built-in types' own descriptors, and types are compared with `is`.

A request has `prefix`, `want` ("name", "attribute", "key" or "module") and `path`, the steps to the
object, each ended by a NUL. A step is a mark and a text: `n` a bare name, `m` a loaded module, `.`
an attribute, `s` a string key, `i` an integer. The reply has `names` and `kinds`, joined by NULs.
"""

from __future__ import annotations

import itertools
import sys

from . import names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..shared.protocol import Fields

_MOST = 500
_LONGEST = 200
_LOOKED_AT = 20_000  # entries of one dict
_UNKNOWN = object()

_mro = type.__dict__["__mro__"].__get__
_class_dict = type.__dict__["__dict__"].__get__
_class_name = type.__dict__["__name__"].__get__
_Function = type(lambda: 0)
_GetSet = type(_Function.__dict__["__code__"])
_Slot = type(_Function.__dict__["__globals__"])

# Stand-ins that keep the real object in a plain attribute: `Model.objects` and `settings`.
_STAND_INS = {
    ("django.db.models.manager", "ManagerDescriptor"): "manager",
    ("django.utils.functional", "LazyObject"): "_wrapped",
}


def complete(scope: dict[str, Any], fields: Fields) -> Fields:
    try:
        prefix, want = fields["prefix"], fields["want"]
        found = _candidates(scope, want, fields["path"].split("\0")[:-1])
        hidden = "_" if want != "key" and not prefix.startswith("_") else "\0"
        matches = sorted(
            name
            for name in found
            if name.startswith(prefix) and not name.startswith(hidden) and len(name) <= _LONGEST
            if (name.isprintable() if want == "key" else name.isidentifier())
        )[:_MOST]
        kinds = [_kind(found[name]) for name in matches]
    except Exception:  # no such name, or a dict that changed under us
        matches = kinds = []
    return {"names": "\0".join(matches), "kinds": "\0".join(kinds)}


def _candidates(scope: dict[str, Any], want: str, path: list[str]) -> dict[str, object]:
    if want == "name":
        return dict.fromkeys(names.visible(scope), _UNKNOWN) | _entries(scope)
    if want == "module":
        package = "".join(f"{step[1:]}." for step in path)
        loaded = _entries(sys.modules).items()
        return {name.removeprefix(package): one for name, one in loaded if name.startswith(package)}
    value: object = None
    for step in path:
        value = _follow(scope, value, step[0], step[1:])
        if value is _UNKNOWN:
            return {}
    if want == "key":
        return _entries(value)
    found = _attributes(value)
    if path == ["nprobe"] and "probe" not in scope:  # each probe loads when it is first used
        from ..shared.catalog import PROBES

        found = dict.fromkeys(PROBES, _UNKNOWN) | found
    return found


def _follow(scope: dict[str, Any], value: Any, mark: str, text: str) -> object:
    if mark == "n":
        return _real(scope[text] if text in scope else scope["__builtins__"][text])
    if mark == "m":
        return sys.modules[text]
    if mark == ".":
        return _attribute(value, text)
    if mark == "s":
        return _real(_entries(value)[text])
    for sequence in (list, tuple):
        if issubclass(type(value), sequence):
            return _real(sequence.__getitem__(value, int(text)))
    return _real(_entries(value, int)[int(text)])


def _entries(mapping: Any, key_type: type = str) -> dict[Any, object]:
    """A copy of a dict, with the keys of exactly that type. Anything else gives an empty one."""
    if not issubclass(type(mapping), dict):
        return {}
    items = list(itertools.islice(dict.items(mapping), _LOOKED_AT))
    return {key: value for key, value in items if type(key) is key_type}


def _inherited(cls: object) -> dict[str, object]:
    found: dict[str, object] = {}
    for base in reversed(_mro(cls)):
        found.update(_entries(_class_dict(base).copy()))
    return found


def _own(value: object) -> dict[str, object]:
    if issubclass(type(value), type):
        return _inherited(value)
    for base in _mro(type(value)):
        descriptor: Any = _class_dict(base).get("__dict__")
        if type(descriptor) is _GetSet or type(descriptor) is _Slot:
            return _entries(descriptor.__get__(value))
    return {}


def _attributes(value: object) -> dict[str, object]:
    if issubclass(type(value), type):  # as `dir` has it, but with a metaclass's properties too
        meta = _inherited(type(value)).items()
        return {name: one for name, one in meta if type(one) is property} | _own(value)
    return _inherited(type(value)) | _own(value)


def _attribute(value: object, name: str) -> object:
    """What `getattr` would give, if that can be known without running anything."""
    own = _own(value)
    of_type: Any = _inherited(type(value)).get(name, _UNKNOWN)
    if type(of_type) is _Slot:
        return _real(of_type.__get__(value))
    if {"__get__", "__set__"} <= _inherited(type(of_type)).keys():
        return _UNKNOWN
    found = _real(own.get(name, of_type))
    is_stored = name in own and not issubclass(type(value), type)
    return found if is_stored or "__get__" not in _inherited(type(found)) else _UNKNOWN


def _real(value: object) -> object:
    for base in _mro(type(value)):
        module = _class_dict(base).get("__module__")
        if type(module) is str and (holder := _STAND_INS.get((module, _class_name(base)))):
            held = _own(value).get(holder, _UNKNOWN)
            return _UNKNOWN if type(held) is object else held  # a lazy object that has not run
    return value


def _kind(value: object) -> str:
    if value is _UNKNOWN:
        return ""
    if issubclass(type(value), type):
        return "class"
    name: str = str.__str__(_class_name(type(value)))
    if any(word in name for word in ("function", "method", "wrapper_descriptor")):
        return "function"
    return "attribute" if name.endswith("_descriptor") else name[:30].replace("\0", "")
