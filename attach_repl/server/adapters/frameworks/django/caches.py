"""Django's caches."""

from __future__ import annotations

from itertools import takewhile

from ....inspect import app
from .conf import loaded_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ...base import Cache, CacheListing, CacheReader


def caches() -> Iterator[Cache]:
    if (found := loaded_settings()) is not None:
        for alias, options in found.CACHES.items():
            backend = options["BACKEND"]
            yield f"Django {alias!r}", backend.rpartition(".")[2], _cache_reader(alias, backend)


def _cache_reader(alias: str, backend: str) -> CacheReader | None:
    def read(listing: CacheListing) -> None:
        from ...storage.caches import add_redis, add_stored

        cache = app.submodule("django.core.cache").caches.create_connection(alias)
        pattern = _fit_to_keys(listing, cache)
        if "LocMemCache" in kinds:
            with cache._lock:
                entries, expiry = list(cache._cache.items()), cache._expire_info.copy()
            for key, data in entries:
                add_stored(listing, key, data, app.submodule("pickle").loads, expiry.get(key))
        elif hasattr(cache, "client"):  # django-redis
            client = cache.client
            add_redis(listing, client.get_client(False), pattern, client.decode)
        else:
            client = cache._cache
            add_redis(listing, client.get_client(), pattern, client._serializer.loads)

    module, _, name = backend.rpartition(".")
    try:
        kinds = {cls.__name__ for cls in getattr(app.submodule(module), name).__mro__}
    except (ImportError, AttributeError):
        return None
    return read if kinds & {"LocMemCache", "RedisCache"} else None


def _fit_to_keys(listing: CacheListing, cache: Any) -> str:
    """The Redis pattern of the cache's keys. A KEY_FUNCTION may store each as a hash."""
    sample = "attach-repl"
    if sample in str(cache.make_key(sample)):
        return str(cache.make_key("*", "*"))
    listing.notes.append("its KEY_FUNCTION hides the keys, so only a whole key can be matched")
    if listing.match:
        listing.match = str(cache.make_key(listing.match))
    stored_as = [str(cache.make_key(key, version)) for version, key in enumerate("0Aaz_é")]
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*stored_as, strict=False))
    prefix = "".join(letters[0] for letters in shared)
    if not prefix and not hasattr(cache, "_lock"):
        listing.notes.append("they have no prefix, so other programs' keys are listed too")
    return f"{prefix}*"
