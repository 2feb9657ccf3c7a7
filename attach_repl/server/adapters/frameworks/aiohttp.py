"""aiohttp's web server and applications, which speak neither WSGI nor ASGI."""

from __future__ import annotations

from ...inspect import app, census
from ..base import Adapter
from ..web import Entrance, Route

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ...runtime.changes import Changes
    from ..base import Layer, Report


class Aiohttp(Adapter):
    name = "aiohttp"

    def describe(self) -> Iterator[str]:
        if not app.loaded("starlette"):  # whose apps often import this one only for its client
            yield f"aiohttp {app.loaded('aiohttp').__version__}"

    def applications(self) -> Iterator[Any]:
        for runner in _runners():
            yield runner.app

    def entrances(self) -> Iterator[Entrance]:
        for runner in _runners():
            if runner.server is not None:
                yield Entrance.of_asyncio_protocol(runner.app, runner.server)

    def catch_errors(self, report: Report, changes: Changes) -> None:
        def seen(
            _: object, request: Any, status: int = 500, exc: Any = None, *rest: object
        ) -> None:
            if exc is not None and status >= 500:
                report(exc, f"{request.method} {request.path_qs}")

        if _runners():
            changes.observe(app.loaded("aiohttp.web").RequestHandler, "handle_error", seen)

    def routes(self) -> Iterator[Route]:
        for one in self.applications():
            yield from map(_route, vars(one)["_router"].routes())

    def middleware(self) -> Iterator[Layer]:
        for one in self.applications():
            yield from (("middleware", layer) for layer in one.middlewares)


ADAPTER = Aiohttp()


def _runners() -> list[Any]:
    return census.instances(app.loaded("aiohttp.web").AppRunner)


def _route(route: Any) -> Route:
    resource = route.resource

    def resolve(path: str) -> Any:
        if hasattr(resource, "_match"):
            return resource._match(path)
        return {} if path.startswith(f"{resource.canonical}/") else None  # static files

    return Route([route.method], resource.canonical, route.name, route.handler, resolve)
