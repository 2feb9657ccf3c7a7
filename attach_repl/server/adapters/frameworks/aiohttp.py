"""aiohttp's web server and applications, which speak neither WSGI nor ASGI."""

from __future__ import annotations

from ...inspect import app
from ..base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..base import (
        Layer,
        Route,
    )


class Aiohttp(Adapter):
    name = "aiohttp"

    def describe(self) -> Iterator[str]:
        if not app.loaded("starlette"):  # whose apps often import this one only for its client
            yield f"aiohttp {app.loaded('aiohttp').__version__}"

    def applications(self) -> Iterator[Any]:
        for runner in app.instances(app.loaded("aiohttp.web").AppRunner):
            yield runner.app

    def routes(self) -> Iterator[Route]:
        for one in self.applications():
            for route in vars(one)["_router"].routes():
                yield [route.method], route.resource.canonical, route.name, route.handler

    def middleware(self) -> Iterator[Layer]:
        for one in self.applications():
            yield from (("middleware", layer) for layer in one.middlewares)


ADAPTER = Aiohttp()
