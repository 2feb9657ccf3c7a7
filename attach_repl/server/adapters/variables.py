"""A settings object's texts, named as environment variables would be, for the dev rule."""

from __future__ import annotations

from ..inspect.attributes import bases, class_dict, entries, own

_DEEPEST = 3
_URL_MODULES = ("pydantic_core", "sqlalchemy")  # a URL's `str` is the library's own there


def as_variables(values: dict[str, object], prefix: str = "", depth: int = 0) -> dict[str, str]:
    """`{"db": {"host": "x"}}` gives `{"DB_HOST": "x"}`. None of the app's code runs."""
    found = {}
    for key, value in values.items():
        if value is None or type(value) is bool or type(value) is int:
            continue
        name = f"{prefix}_{key.upper()}" if prefix else key.upper()
        if (text := text_of(value)) is not None:
            found[name] = text
        elif depth < _DEEPEST:
            found.update(as_variables(_parts(value), name, depth + 1))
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


def _parts(value: object) -> dict[str, object]:
    """Of a dict, a nested model or a dataclass."""
    marks = ("__pydantic_fields__", "__fields__", "__dataclass_fields__")
    is_record = any(mark in class_dict(base) for base in bases(type(value)) for mark in marks)
    return own(value) if is_record else entries(value)
