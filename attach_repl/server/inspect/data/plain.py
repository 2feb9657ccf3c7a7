"""The `value` of `--json` for what JSON lacks: dates, decimals, enums, records and database rows.

Objects are read as they are stored, so no query runs and no lazy field loads.
"""

from __future__ import annotations

from ...runtime import control
from ...shared.jsontext import NotJson
from .. import app, render
from ..attributes import inherited, own, stored
from . import known_base

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


def _duration(value: object, base: Any) -> str:
    """ISO 8601, in seconds, since a day there need not have 24 hours."""
    total = base.__floordiv__(value, base(microseconds=1))
    seconds, fraction = divmod(abs(total), 1_000_000)
    number = f"{seconds}.{fraction:06}".rstrip("0").rstrip(".")
    return f"{'-' if total < 0 else ''}PT{number}S"


def _numpy_scalar(value: Any, base: Any) -> object:
    kind = value.dtype.kind
    if kind in "mM" and str(value) == "NaT":
        return None
    if kind == "M":
        return str(value)
    if kind == "m":
        return value.astype("timedelta64[us]").item()
    return float(value) if kind == "f" else base.item(value)


def _row(names: Iterable[str], items: Iterable[object]) -> object:
    """By column, unless two have one name."""
    names, items = list(names), list(items)
    return dict(zip(names, items, strict=True)) if len(set(names)) == len(items) else items


def _loaded_fields(value: object, names: Iterable[str]) -> dict[str, object]:
    held, names = stored(value), list(names)
    if missing := [name for name in names if name not in held]:
        kind = type(value).__name__
        control.note(f"the value lacks fields of {kind} that are not loaded: {', '.join(missing)}.")
    return {name: held[name] for name in names if name in held}


def _django_model(value: Any, base: Any) -> object:
    return _loaded_fields(value, (field.attname for field in type(value)._meta.concrete_fields))


_CONVERTERS: dict[str, Callable[[Any, Any], object]] = {
    "enum.Enum": lambda value, base: own(value)["_value_"],
    "numpy.generic": _numpy_scalar,
    **dict.fromkeys(("pandas.NaTType", "pandas.NAType"), lambda value, base: None),
    **dict.fromkeys(
        ("pandas.Timestamp", "datetime.datetime", "datetime.date", "datetime.time"),
        lambda value, base: base.isoformat(value),
    ),
    "datetime.timedelta": _duration,
    **dict.fromkeys(
        ("decimal.Decimal", "uuid.UUID", "pathlib.PurePath"),
        lambda value, base: base.__str__(value),
    ),
    "sqlite3.Row": lambda value, base: _row(base.keys(value), base.__iter__(value)),
    "asyncpg.Record": lambda value, base: _row(base.keys(value), base.values(value)),
    "sqlalchemy.Row": lambda value, base: _row(value._fields, value),
    "sqlalchemy.RowMapping": lambda value, base: _row(value.keys(), value.values()),
    "django.Model": _django_model,
    "peewee.Model": lambda value, base: own(value)["__data__"],
    "pydantic.BaseModel": lambda value, base: own(value),
}
_WAYS = {
    **dict.fromkeys(("numpy.ndarray", "pandas.Series"), ".tolist()"),
    "pandas.DataFrame": '.to_dict("records")',
    **dict.fromkeys(("builtins.set", "builtins.frozenset"), "sorted()"),
    **dict.fromkeys(("builtins.bytes", "builtins.bytearray"), ".decode() or .hex()"),
    **dict.fromkeys(("django.QuerySet", "builtins.generator", "collections.deque"), "list()"),
    **dict.fromkeys(("builtins.dict_keys", "builtins.dict_values"), "list()"),
}


def convert(value: Any) -> object:
    """Something nearer to plain data. Raises NotJson, with the reason, if there is nothing."""
    cls = type(value)
    try:
        if (state := own(value).get("_sa_instance_state")) is not None:  # SQLAlchemy has mapped it
            return _loaded_fields(value, state.mapper.column_attrs.keys())
        name, base = known_base(cls, _CONVERTERS)
        if name:
            return _CONVERTERS[name](value, base)
    except Exception as error:
        raise NotJson(f"a {render.type_name(cls)} in it cannot be read") from error
    if type(fields := inherited(cls).get("__dataclass_fields__")) is dict:
        real = app.loaded("dataclasses")._FIELD  # as opposed to a ClassVar or an InitVar
        held = {**inherited(cls), **stored(value)}
        return {n: held[n] for n, one in fields.items() if one._field_type is real and n in held}
    for scalar, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if issubclass(cls, scalar):
            return exact(value)
    way = _WAYS.get(known_base(cls, _WAYS)[0])
    raise NotJson(f"JSON has no {render.type_name(cls)}" + (f" (use {way})" if way else ""))
