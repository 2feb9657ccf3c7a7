"""daphne, hypercorn and granian. The last two also serve WSGI."""

from __future__ import annotations

import gc

from ...inspect import app, census
from ...inspect.attributes import Function, stored
from ..base import Adapter
from ..web import ASGI, WSGI, Entrance

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class AsgiServers(Adapter):
    name = "the ASGI server"

    def entrances(self) -> Iterator[Entrance]:
        yield from _daphnes()
        yield from _hypercorns()
        yield from _granians()


ADAPTER = AsgiServers()


def _daphnes() -> Iterator[Entrance]:
    if module := app.loaded("daphne.server"):
        for server in census.instances(module.Server):
            yield Entrance(server.application, ASGI, server.root_path)


def _hypercorns() -> Iterator[Entrance]:
    if module := app.loaded("hypercorn.app_wrappers"):
        configs = census.instances(app.loaded("hypercorn.config").Config)
        root_path = next(filter(None, (config.root_path for config in configs)), "")
        for cls, protocol in ((module.ASGIWrapper, ASGI), (module.WSGIWrapper, WSGI)):
            for wrapper in census.instances(cls):
                yield Entrance(wrapper.app, protocol, root_path)


def _granians() -> Iterator[Entrance]:
    """Its Rust core calls a Python function, which closes over the application."""
    for name, protocol in (("granian.asgi", ASGI), ("granian.wsgi", WSGI)):
        if module := app.loaded(name):
            for function in gc.get_referrers(vars(module)):
                if type(function) is Function and function.__code__.co_name == "_runner":
                    held = stored(function)
                    environ = held.get("basic_env", {})
                    root_path = held.get("root_url_path") or environ.get("SCRIPT_NAME", "")
                    yield Entrance(held["callback"], protocol, root_path)
