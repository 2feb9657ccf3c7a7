"""Starlette, and FastAPI, which is built on it."""

from __future__ import annotations

import sys

from ...inspect import app
from ...inspect.attributes import stored
from ...runtime import threads
from ...runtime.changes import Changes
from ..base import Adapter
from ..nesting import middleware_from

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..base import (
        Layer,
        Report,
        Route,
    )


class Starlette(Adapter):
    name = "Starlette"

    def describe(self) -> Iterator[str]:
        for title in ("FastAPI", "Starlette"):
            if module := app.loaded(title.lower()):
                yield f"{title} {module.__version__}"
                return

    def applications(self) -> Iterator[Any]:
        """The outermost ones: an application that another has mounted is a part of that."""
        found = app.instances(app.loaded("starlette.applications").Starlette)
        mounted = {id(getattr(route, "app", None)) for one in found for route in one.routes}
        found = [one for one in found if id(one) not in mounted]
        # Starlette builds its middleware when it is first called.
        found = [one for one in found if one.middleware_stack is not None] or found
        yield from found

    def catch_errors(self, report: Report, changes: Changes) -> None:
        """Both hooks are calls that Starlette makes as it handles an exception, and that return.
        So no frame of ours gets into a traceback in the app's log."""

        def seen(error: Any, scope: Any) -> None:
            if scope:
                query = scope.get("query_string", b"").decode("latin-1")
                report(
                    error, f"{scope.get('method', 'WS')} {scope.get('path')}{query and '?'}{query}"
                )

        def in_a_route(_: object, error: Any) -> None:
            http = isinstance(error, app.loaded("starlette.exceptions").HTTPException)
            if (
                not (http and error.status_code < 500)
                and type(error).__name__ != "RequestValidationError"
            ):
                caller = next(
                    one for one in threads.stack(sys._getframe()) if not threads.is_ours(one)
                )
                seen(error, caller.f_locals.get("scope"))

        def in_middleware(scope: object, *_: object) -> None:
            seen(sys.exc_info()[1], scope)

        for module, name, look in (
            ("starlette._exception_handler", "_lookup_exception_handler", in_a_route),
            ("starlette.middleware.errors", "Request", in_middleware),
        ):
            if hasattr(app.loaded(module), name):
                changes.observe(app.loaded(module), name, look)

    def routes(self) -> Iterator[Route]:
        for one in self.applications():
            yield from _routes(one, "")

    def middleware(self) -> Iterator[Layer]:
        for one in self.applications():
            stack = one.middleware_stack or one.build_middleware_stack()
            for layer in middleware_from(stack, lambda inner: "routes" in stored(inner)):
                dispatch = stored(layer).get("dispatch_func")  # of @app.middleware("http")
                yield "middleware", layer if hasattr(dispatch, "__self__") else dispatch or layer

    def default_caveats(self) -> Iterator[str]:
        if app.loaded("fastapi"):
            yield "a FastAPI route"


ADAPTER = Starlette()


def _routes(router: Any, prefix: str) -> Iterator[Route]:
    # Newer FastAPI keeps an included router whole, and flattens it on request.
    flatten = getattr(app.loaded("fastapi.routing"), "iter_route_contexts", iter)
    for route in flatten(list(router.routes)):
        path = prefix + (getattr(route, "path", None) or getattr(route, "host", ""))
        name = getattr(route, "name", None)
        if getattr(route, "routes", None):
            yield from _routes(route, path)
        elif endpoint := getattr(route, "endpoint", None):
            socket = "WebSocket" in type(getattr(route, "original_route", route)).__name__
            yield ["WS"] if socket else getattr(route, "methods", None), path, name, endpoint
        else:
            yield None, f"{path}/...", name, getattr(route, "app", route)
