"""A settings object's texts, named as environment variables would be, for the dev rule."""

from __future__ import annotations

from ..inspect.attributes import class_dict, entries, own

_DEEPEST = 3
_TEXTLESS = set(map(id, (type(None), bool, int, float, list, tuple, set, frozenset)))
_RECORD_MARKS = ("__pydantic_fields__", "model_fields", "__fields__", "__dataclass_fields__")
_URL_MODULES = ("pydantic_core", "sqlalchemy")  # a URL's `str` is the library's own there


def as_variables(values: dict[str, object], prefix: str = "", depth: int = 0) -> dict[str, str]:
    """`{"db": {"host": "x"}}` gives `{"DB_HOST": "x"}`. None of the app's code runs."""
    found = {}
    for key, value in values.items():
        if id(type(value)) in _TEXTLESS:
            continue
        name = f"{prefix}_{key.upper()}" if prefix else key.upper()
        if type(value) is str:
            found[name] = value
        elif (parts := _parts(value)) is None:
            if (text := text_of(value)) is not None:
                found[name] = text
        elif depth < _DEEPEST:
            found.update(as_variables(parts, name, depth + 1))
    return found


def text_of(value: object) -> str | None:
    """Of a string, or of a URL, a secret or an enum that holds one."""
    cls = type(value)
    if issubclass(cls, str):
        return str.__str__(value)
    if str(class_dict(cls).get("__module__")).startswith(_URL_MODULES):
        return str(value) if cls.__name__.upper().endswith("URL") else None
    held = own(value)
    for name in ("_secret_value", "_url", "_value_"):  # pydantic's secrets and URLs, and enums
        if name in held:
            return text_of(held[name])
    return None


def _parts(value: object) -> dict[str, object] | None:
    """Of a dict, a nested model or a dataclass."""
    if issubclass(type(value), dict):
        return entries(value)
    members = class_dict(type(value))
    return None if members.keys().isdisjoint(_RECORD_MARKS) else own(value)
