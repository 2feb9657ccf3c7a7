"""The one fact that matters about an object whose fields say little: a shape, a length, a state.

Only the library's own class is asked, so nothing that the app has overridden runs.
"""

from __future__ import annotations

from ...shared.text import counted
from ..attributes import own
from . import known_base

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Reader = Callable[[Any, Any], str]  # takes the object and the library's class


def _get(value: object, base: Any, name: str) -> Any:
    return getattr(base, name).__get__(value)


def _array(value: object, base: Any) -> str:
    return f"shape={tuple(_get(value, base, 'shape'))} dtype={_get(value, base, 'dtype')}"


def _table(value: object, base: Any) -> str:
    return f"shape={tuple(_get(value, base, 'shape'))}"


def _pandas(value: object, base: Any) -> str:
    manager = own(value)["_mgr"]  # `shape` goes through attributes that a subclass may define
    shape = f"shape={tuple(manager.shape[::-1])}"
    return f"{shape} dtype={manager.dtype}" if manager.ndim == 1 else shape


def _with_waiters(state: str, waiters: Any) -> str:
    return f"{state}, {len(waiters):,} waiting" if waiters else state


def _waiters(value: object) -> Any:
    """asyncio keeps them itself, and `threading` in a condition."""
    fields = own(value)
    return fields.get("_waiters") or own(fields.get("_cond")).get("_waiters")


def _lock(value: object, base: Any) -> str:
    return "locked" if base.locked(value) else "unlocked"


def _reentrant_lock(value: object, base: Any) -> str:
    text: str = base.__repr__(value)  # nothing else tells who owns it
    owner = text.partition("owner=")[2].partition(" ")[0]
    return f"locked by thread {owner}" if text.startswith("<locked") else "unlocked"


def _async_lock(value: object, base: Any) -> str:
    return _with_waiters("locked" if own(value)["_locked"] else "unlocked", _waiters(value))


def _semaphore(value: object, base: Any) -> str:
    return _with_waiters(f"{own(value)['_value']:,} free", _waiters(value))


def _event(value: object, base: Any) -> str:
    is_set = own(value).get("_flag") is True or own(value).get("_value") is True
    return _with_waiters("set" if is_set else "not set", _waiters(value))


def _condition(value: object, base: Any) -> str:
    return f"{len(_waiters(value) or ()):,} waiting"


def _queue(value: object, base: Any) -> str:
    fields = {name.lstrip("_"): one for name, one in own(value).items()}
    items = fields["queue"]
    if type(items).__module__ not in ("builtins", "collections"):
        return ""
    limit = f" of {fields['maxsize']:,}" if fields["maxsize"] > 0 else ""
    waiters = [*fields.get("getters", ()), *fields.get("putters", ())]
    for condition in ("not_empty", "not_full"):
        waiters += _waiters(fields.get(condition)) or ()
    return _with_waiters(counted(len(items), "item") + limit, waiters)


def _process_queue(value: object, base: Any) -> str:
    fields = own(value)
    return counted(fields["_maxsize"] - fields["_sem"]._semlock._get_value(), "item")


def _query_set(value: object, base: Any) -> str:
    rows, model = own(value)["_result_cache"], own(value)["model"].__name__
    return f"of {model}, {'not run yet' if rows is None else counted(len(rows), 'row')}"


_READERS: dict[str, Reader] = {
    **dict.fromkeys(("numpy.ndarray", "torch.Tensor"), _array),
    **dict.fromkeys(("pandas.DataFrame", "pandas.Series"), _pandas),
    **dict.fromkeys(("polars.DataFrame", "polars.Series", "pyarrow.Table"), _table),
    "thread.lock": _lock,
    "thread.RLock": _reentrant_lock,
    "asyncio.Lock": _async_lock,
    **dict.fromkeys(("threading.Semaphore", "asyncio.Semaphore"), _semaphore),
    **dict.fromkeys(("threading.Event", "asyncio.Event"), _event),
    **dict.fromkeys(("threading.Condition", "asyncio.Condition"), _condition),
    **dict.fromkeys(("queue.Queue", "asyncio.Queue"), _queue),
    "queue.SimpleQueue": lambda value, base: counted(base.qsize(value), "item"),
    "multiprocessing.Queue": _process_queue,
    "collections.deque": lambda value, base: counted(base.__len__(value), "item"),
    "builtins.bytearray": lambda value, base: counted(base.__len__(value), "byte"),
    "asyncio.Future": lambda value, base: _state(base.done(value), base.cancelled(value)),
    "concurrent.Future": lambda value, base: str(own(value)["_state"]).lower(),
    "django.QuerySet": _query_set,
}


def _state(is_done: bool, is_cancelled: bool) -> str:
    return "cancelled" if is_cancelled else "finished" if is_done else "pending"


def knows(cls: type) -> bool:
    return bool(known_base(cls, _READERS)[0] or known_base(cls, ("numpy.generic",))[0])


def describe(value: Any) -> str:
    """Empty for an object of another kind, or of a version whose insides we do not know."""
    cls = type(value)
    try:
        if scalar := known_base(cls, ("numpy.generic",))[1]:
            own_class: Any = next(one for one in cls.__mro__ if one.__module__ == scalar.__module__)
            return str(own_class.__str__(value))
        name, base = known_base(cls, _READERS)
        fact = name and _READERS[name](value, base)
    except (AttributeError, LookupError, TypeError, NotImplementedError):
        return ""
    return f"<{cls.__name__} {fact}>" if fact else ""
