"""Django's caches."""

from __future__ import annotations

from ....inspect import app
from .conf import loaded_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...base import (
        Cache,
        CacheListing,
        CacheReader,
    )


def caches() -> Iterator[Cache]:
    if (found := loaded_settings()) is not None:
        for alias, options in found.CACHES.items():
            backend = options["BACKEND"]
            yield f"Django {alias!r}", backend.rpartition(".")[2], _cache_reader(alias, backend)


def _cache_reader(alias: str, backend: str) -> CacheReader | None:
    def read(listing: CacheListing) -> None:
        from ...storage.caches import add_redis, add_stored

        cache = app.submodule("django.core.cache").caches.create_connection(alias)
        if "LocMemCache" in kinds:
            with cache._lock:
                entries, expiry = list(cache._cache.items()), cache._expire_info.copy()
            for key, data in entries:
                add_stored(listing, key, data, app.submodule("pickle").loads, expiry.get(key))
        elif hasattr(cache, "client"):  # django-redis
            client = cache.client
            add_redis(listing, client.get_client(False), cache.make_key("*", "*"), client.decode)
        else:
            client = cache._cache
            add_redis(
                listing, client.get_client(), cache.make_key("*", "*"), client._serializer.loads
            )

    module, _, name = backend.rpartition(".")
    try:
        kinds = {cls.__name__ for cls in getattr(app.submodule(module), name).__mro__}
    except (ImportError, AttributeError):
        return None
    return read if kinds & {"LocMemCache", "RedisCache"} else None
