"""Plain data as JSON text, within a size. `json` costs too much to import, and apps patch it."""

from _json import encode_basestring_ascii

from .protocol import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_DEPTH = 100
_MAX_BITS = 2000  # under the least that sys.set_int_max_str_digits can be set to


class NotJson(Exception):
    """The value is not plain data, or does not fit."""


def quote(text: str) -> str:
    return encode_basestring_ascii(printable(text))


def dumps(value: object, limit: int = 1 << 62, depth: int = 0) -> str:
    """Runs none of the value's code: subclasses of containers are read as their bases."""
    if type(value) is str and len(value) <= limit:
        text = quote(value)
    elif value is None:
        text = "null"
    elif type(value) is bool:
        text = "true" if value else "false"
    elif (type(value) is int and value.bit_length() < _MAX_BITS) or (
        type(value) is float and value - value == 0
    ):
        text = repr(value)
    else:
        text = _container(value, limit, depth)
    if len(text) > limit:
        raise NotJson
    return text


def _container(value: "Any", limit: int, depth: int) -> str:
    base: Any = next((one for one in (dict, list, tuple) if issubclass(type(value), one)), None)
    if base is None or depth > _MAX_DEPTH or base.__len__(value) > limit:
        raise NotJson
    parts = []
    if base is dict:
        for key, item in list(dict.items(value)):
            if type(key) is not str:
                raise NotJson
            parts.append(f"{dumps(key, limit)}: {dumps(item, limit, depth + 1)}")
            limit -= len(parts[-1]) + 2
        return "{" + ", ".join(parts) + "}"
    for item in list(base.__iter__(value)):
        parts.append(dumps(item, limit, depth + 1))
        limit -= len(parts[-1]) + 2
    return "[" + ", ".join(parts) + "]"
