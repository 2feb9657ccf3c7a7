"""WSGI servers: wsgiref's (which Django's runserver extends), Werkzeug's and gunicorn."""

from __future__ import annotations

from ...inspect import app
from ..base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType


_SERVERS = (  # the module, its class, and the attribute that holds the application
    ("wsgiref.simple_server", "WSGIServer", "application"),
    ("werkzeug.serving", "BaseWSGIServer", "app"),
    ("gunicorn.workers.base", "Worker", "wsgi"),
)


class WsgiServers(Adapter):
    name = "the WSGI server"

    def served(self) -> Iterator[object]:
        for name, cls, attribute in _SERVERS:
            if module := app.loaded(name):
                for server in app.instances(getattr(module, cls)):
                    found = vars(server).get(attribute)
                    # The debugger would keep a probe's frames and contexts for good.
                    if type(found).__name__ == "DebuggedApplication":
                        found = vars(found)["app"]
                    if found is not None and not hasattr(
                        server, "CONFIG_KWARGS"
                    ):  # uvicorn's worker
                        yield found

    def is_reloader(self, frame: FrameType) -> bool:
        return frame.f_code.co_name == "restart_with_reloader"  # Werkzeug's


ADAPTER = WsgiServers()
