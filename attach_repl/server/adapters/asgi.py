"""Async servers and their applications: uvicorn, Starlette and FastAPI, aiohttp."""

from __future__ import annotations

import sys

from ..inspect import app
from ..runtime import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any


def describe() -> Iterator[str]:
    for title in ("FastAPI", "Starlette", "aiohttp"):
        if module := app.loaded(title.lower()):
            yield f"{title} {module.__version__}"
            return


def _instances(module: str, name: str) -> list[Any]:
    found = app.loaded(module)
    return app.instances(getattr(found, name)) if found else []


def applications() -> Iterator[object]:
    """The outermost ones: an application that another has mounted is a part of that."""
    found = _instances("starlette.applications", "Starlette")
    mounted = {id(getattr(route, "app", None)) for one in found for route in one.routes}
    found = [one for one in found if id(one) not in mounted]
    # Starlette builds its middleware when it is first called.
    found = [one for one in found if one.middleware_stack is not None] or found
    found += [runner.app for runner in _instances("aiohttp.web", "AppRunner")]
    if not found and not app.loaded("django.conf") and not app.loaded("flask"):
        for config in _instances("uvicorn.config", "Config"):
            if config.loaded:
                found.append(_unwrap(config.loaded_app))
    yield from found


def _unwrap(application: Any) -> object:
    while type(application).__module__.startswith("uvicorn.middleware"):
        application = application.app
    return application


def served() -> Iterator[object]:
    for config in _instances("uvicorn.config", "Config"):
        if config.loaded:
            yield config.loaded_app


def catch_errors(report: Callable[[Any, str], None]) -> Iterator[Callable[[], None]]:
    """Both hooks are calls that Starlette makes as it handles an exception, and that return. So no
    frame of ours gets into a traceback in the app's log."""
    from .tools import observe

    def seen(error: Any, scope: Any) -> None:
        if scope:
            query = scope.get("query_string", b"").decode("latin-1")
            report(error, f"{scope.get('method', 'WS')} {scope.get('path')}{query and '?'}{query}")

    def in_a_route(_: object, error: Any) -> None:
        http = isinstance(error, app.loaded("starlette.exceptions").HTTPException)
        if (
            not (http and error.status_code < 500)
            and type(error).__name__ != "RequestValidationError"
        ):
            caller = next(one for one in threads.stack(sys._getframe()) if not threads.is_ours(one))
            seen(error, caller.f_locals.get("scope"))

    def in_middleware(scope: object, *_: object) -> None:
        seen(sys.exc_info()[1], scope)

    for module, name, look in (
        ("starlette._exception_handler", "_lookup_exception_handler", in_a_route),
        ("starlette.middleware.errors", "Request", in_middleware),
    ):
        if hasattr(app.loaded(module), name):
            yield observe(app.loaded(module), name, look)


def routes() -> Iterator[tuple[object, str, object, object]]:
    for one in applications():
        if hasattr(one, "middleware_stack"):
            yield from _routes(one, "")
        elif hasattr(one, "middlewares"):  # aiohttp
            for route in vars(one)["_router"].routes():
                yield [route.method], route.resource.canonical, route.name, route.handler


def _routes(router: Any, prefix: str) -> Iterator[tuple[object, str, object, object]]:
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


def middleware() -> Iterator[tuple[str, object]]:
    from .tools import held, onion

    one: Any
    for one in applications():
        if hasattr(one, "middleware_stack"):
            stack = one.middleware_stack or one.build_middleware_stack()
            for layer in onion(stack, lambda inner: "routes" in held(inner)):
                dispatch = held(layer).get("dispatch_func")  # of @app.middleware("http")
                yield "middleware", layer if hasattr(dispatch, "__self__") else dispatch or layer
        else:
            yield from (("middleware", layer) for layer in getattr(one, "middlewares", ()))
