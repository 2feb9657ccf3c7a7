"""`probe.cache`: what is cached now. It reads behind the caches' own `get`, which would count a
hit, move the entry up or evict it."""

from __future__ import annotations

import gc
import time

from ... import adapters
from ...adapters.tools import Function, held
from ...inspect import app
from ...inspect.values import show, snapshot
from ...inspect.wrappers import layers, true_name
from ..results import Row, counted, cut, indented, lay_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_KEPT = 200  # entries of each cache
_SHOWN = 20
_LARGEST = 256 << 10  # a value that is decoded
_SCANS = 100  # of about a thousand Redis keys each


class Listing:
    """What an adapter pours one cache into."""

    def __init__(self, match: str) -> None:
        self.match, self.count = match, 0
        self.entries: list[Row] = []
        self.notes: list[str] = []

    def _takes(self, key: str) -> bool:
        self.count += self.match in key
        return self.match in key and len(self.entries) < _KEPT

    def _keep(self, key: str, value: object, ttl: float | None, text: str = "") -> None:
        row = Row(key=cut(key, 500), value=text or snapshot(value, 500), ttl=ttl and round(ttl))
        self.entries.append(row.live(value=value, _text=text or show(value, 100)))

    def add(self, key: str, data: Any, decode: Callable[[Any], object], expires: Any) -> None:
        """An entry as it is stored, which expires at that `time.time()`, or never if None."""
        ttl = None if expires is None else expires - time.time()
        if (ttl is None or ttl > 0) and self._takes(str(key)):
            self._decode(str(key), data, decode, ttl)

    def _decode(self, key: str, data: Any, decode: Callable[[Any], object], ttl: Any) -> None:
        try:
            if len(data) > _LARGEST:
                self._keep(key, None, ttl, f"<over {_LARGEST:,} bytes>")
            else:
                self._keep(key, decode(data), ttl)
        except Exception as error:
            self._keep(key, data, ttl, f"<cannot be decoded: {show(error, 80)}>")

    def add_redis(self, client: Any, pattern: str, decode: Callable[[Any], object]) -> None:
        """The keys that match, over a connection of our own, since NO-TOUCH stays with it."""
        pool = client.connection_pool
        options = {"socket_timeout": 5, "socket_connect_timeout": 5, "decode_responses": False}
        connection = pool.connection_class(**{**pool.connection_kwargs, **options})

        def ask(*command: object) -> Any:
            connection.send_command(*command)
            return connection.read_response()

        try:
            connection.connect()
            readable = self._leave_untouched(ask)
            for key in self._scan(ask, pattern):
                name = key.decode("utf-8", "backslashreplace")
                if self._takes(name):
                    ms, kind = ask("PTTL", key), ask("TYPE", key).decode()
                    ttl = None if ms < 0 else ms / 1000
                    if kind == "none":  # it has just gone
                        self.count -= 1
                    elif readable and kind == "string":
                        self._decode(name, ask("GETRANGE", key, 0, _LARGEST), decode, ttl)
                    else:
                        self._keep(name, None, ttl, f"<a Redis {kind}>")
        finally:
            connection.disconnect()

    def _leave_untouched(self, ask: Callable[..., Any]) -> bool:
        """Can values be read with no effect on what is evicted?"""
        try:
            ask("CLIENT", "NO-TOUCH", "ON")
            return True
        except Exception:  # before Redis 7.2
            memory = str(ask("INFO", "memory"))
        if "-lru" in memory or "-lfu" in memory:
            self.notes.append(
                "values are not read: before Redis 7.2 that would delay their eviction"
            )
            return False
        return True

    def _scan(self, ask: Callable[..., Any], pattern: str) -> list[bytes]:
        cursor, keys = 0, set()
        for _ in range(_SCANS):
            cursor, more = ask("SCAN", cursor, "MATCH", pattern, "COUNT", 1000)
            keys.update(more)
            if not int(cursor):
                break
        else:
            self.notes.append(f"only about the first {_SCANS * 1000:,} keys were searched")
        return sorted(keys)

    def add_function(self, function: Any) -> None:
        """An `lru_cache` shows its entries only to the garbage collector.

        That sees its type, each link's key and result if it has a size limit, then its own fields.
        """
        info = function.cache_info()
        self.notes.append(f"{info.hits:,} hits, {info.misses:,} misses, maxsize {info.maxsize}")
        parts = gc.get_referents(function)
        table = [one for one in parts if type(one) is dict and one is not vars(function)][-1]
        if info.maxsize is None:
            pairs = list(table.items())
        else:
            links = [one for one in parts[1:] if not _is_link_type(one)]
            keys = set(map(id, list(table)))
            pairs = list(zip(links[::2], links[1::2], strict=False))[: len(keys)]
            pairs = [pair for pair in pairs if id(pair[0]) in keys]
        if not self.match:  # then there is no need to describe every key
            self.count, pairs = max(0, len(pairs) - _KEPT), pairs[-_KEPT:]
        for key, value in pairs:
            if self._takes(name := _call(key)):
                self._keep(name, value, None)


def _is_link_type(one: Any) -> bool:
    return type(one) is type and one.__name__ == "_lru_list_elem"


def _call(key: Any) -> str:
    """A key is the arguments, then a marker and the keywords' names and values."""
    parts = list(key) if type(key) is tuple else [key]
    marker = next((n for n, one in enumerate(parts) if type(one) is object), len(parts))
    named = zip(parts[marker + 1 :: 2], parts[marker + 2 :: 2], strict=False)
    words = [show(one, 60) for one in parts[:marker]]
    words += [f"{name}={show(value, 60)}" for name, value in named if type(name) is str]
    return f"({', '.join(words)})"


def _functions() -> Iterator[tuple[str, str, Callable[[Listing], None]]]:
    functools = app.loaded("functools")
    found = []
    for one in app.instances(functools._lru_cache_wrapper) if functools else ():
        inner = layers(one)[-1]
        if type(inner) is Function and "__wrapped__" in held(one):
            if app.is_own_file(inner.__code__.co_filename):
                found.append((true_name(inner), one))
    for name, one in sorted(found, key=lambda pair: pair[0]):
        yield name, "lru_cache", lambda listing, one=one: listing.add_function(one)  # type: ignore[misc]


class Caches(list[Row]):
    """One row for each cache."""

    __module__ = "probe"

    @property
    def entries(self) -> list[Row]:
        return [entry for row in self for entry in row["entries"]]

    def __repr__(self) -> str:
        lines = []
        for row in self[:50]:
            count = None if row["count"] is None else counted(row["count"], "entry", "entries")
            lines.append(
                f"{row.name} ({row.backend}): {'; '.join(filter(None, [count, row.note]))}"
            )
            shown = [{**entry, "value": entry._text} for entry in row["entries"][:_SHOWN]]
            lines += indented(lay_out("key ttl value", shown, row["count"]))
        lines += [f"... {len(self) - 50} more caches"] * (len(self) > 50)
        return "\n".join(lines) or "no Django cache, Flask-Caching or lru_cache of the project's"


def cache(match: str = "") -> Caches:
    """What is cached now: in Django's caches, Flask-Caching and the project's lru_cache functions.

    Reading evicts and refreshes nothing. Each row is a cache, with name, backend, count, note and
    up to 200 entries of key, value and ttl (seconds left); `.entries` has those of all the caches.
    `match` keeps the keys that have that text, or all of a cache that has it in its name.
    """
    rows = Caches()
    for name, backend, read in [*adapters.each("caches"), *_functions()]:
        listing = Listing("" if match in name else match)
        count = None
        try:
            if read is None:
                listing.notes.append("this backend cannot be listed")
            else:
                read(listing)
                count = listing.count
        except Exception as error:  # one server that is down must not hide the other caches
            listing.notes.append(f"it could not be read: {show(error)}")
        note = "; ".join(listing.notes) or None
        rows.append(
            Row(name=name, backend=backend, count=count, note=note, entries=listing.entries)
        )
    return rows
