"""gevent. A patched call gives its thread a hub, and a socket works only on its own hub."""

from __future__ import annotations

import _thread

from ...inspect import app
from ...runtime import threads
from ...runtime.changes import Changes
from ..base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ...runtime.workspace import Workspace
    from ..base import (
        Spawn,
    )


class Gevent(Adapter):
    name = "gevent"

    def enter(self, workspace: Workspace, changes: Changes) -> None:
        me = _thread.get_ident()
        changes.add(lambda: _hand_over_sockets() if _thread.get_ident() == me else None)

    def spawner(self) -> Iterator[Spawn]:
        monkey = app.loaded("gevent.monkey")
        if monkey and monkey.is_module_patched("socket") and (hub := _apps_hub()) is not None:
            if _thread.get_ident() != hub.thread_ident:  # which could not wait for its own greenlet
                yield lambda job: hub.loop.run_callback_threadsafe(app.loaded("gevent").spawn, job)


ADAPTER = Gevent()


def _this_hub() -> Any:
    return app.loaded("gevent._hub_local").get_hub_if_exists()


def _apps_hub() -> Any:
    hubs, main = app.instances(app.loaded("gevent.hub").Hub), threads.main_ident()
    return next((hub for hub in hubs if hub.thread_ident == main and hub.loop), None)


def _hand_over_sockets() -> None:
    """A connection that evaluated code opened may now be in one of the app's pools."""
    ours, sockets = _this_hub(), app.loaded("gevent._socketcommon")
    if ours is not None and sockets and (apps := _apps_hub()) is not None:
        for sock in app.instances(sockets.SocketMixin):
            if getattr(sock, "hub", None) is ours and (fd := sock.fileno()) >= 0:
                sock.hub = apps
                sock._read_event, sock._write_event = apps.loop.io(fd, 1), apps.loop.io(fd, 2)


def _destroy_hub() -> None:
    """Its descriptors would outlive the thread."""
    if (hub := _this_hub()) is not None:
        hub.destroy()


threads.at_thread_end.append(_destroy_hub)
