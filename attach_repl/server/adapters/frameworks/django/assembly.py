"""Django's URL patterns and middleware."""

from __future__ import annotations

from ....inspect import app
from ....inspect.attributes import Function, stored
from .conf import loaded_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ...base import (
        Layer,
        Route,
    )


def routes() -> Iterator[Route]:
    def walk(resolver: Any, prefix: str, space: str) -> Iterator[Route]:
        for one in resolver.url_patterns:
            path = prefix + str(one.pattern).removeprefix("^")
            if hasattr(one, "url_patterns"):
                yield from walk(one, path, f"{space}{one.namespace}:" if one.namespace else space)
            else:
                cls = getattr(one.callback, "view_class", None)
                methods = cls and [m.upper() for m in cls.http_method_names if hasattr(cls, m)]
                yield methods, path, one.name and space + one.name, one.callback

    if getattr(loaded_settings(), "ROOT_URLCONF", None):
        yield from walk(app.submodule("django.urls").get_resolver(), "/", "")


def middleware(handlers: list[Any]) -> Iterator[Layer]:
    """The live chain. It lacks what raised MiddlewareNotUsed, or came into settings later."""

    def behind(link: object) -> object:
        """Django puts a function before each middleware, and perhaps an adapter before that."""
        if type(link).__module__ == "asgiref.sync":
            link = vars(link).get("func") or vars(link).get("awaitable")
        if type(link) is Function and link.__code__.co_filename.endswith("handlers/exception.py"):
            return stored(link).get("get_response")
        return None

    for handler in handlers[:1]:
        layer = behind(vars(handler)["_middleware_chain"])
        while layer is not None and getattr(layer, "__self__", None) is not handler:
            yield "middleware", layer
            layer = next(filter(None, map(behind, stored(layer).values())), None)
