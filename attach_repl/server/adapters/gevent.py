"""gevent. A patched call gives its thread a hub, and a socket works only on its own hub."""

from __future__ import annotations

import _thread

from ..inspect import app
from ..runtime import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..evaluate.session import Workspace


def _this_hub() -> Any:
    return app.loaded("gevent._hub_local").get_hub_if_exists()


def _apps_hub() -> Any:
    hubs, main = app.instances(app.loaded("gevent.hub").Hub), threads.main_ident()
    return next((hub for hub in hubs if hub.thread_ident == main and hub.loop), None)


class _HandOver:
    """A connection that evaluated code opened may now be in one of the app's pools."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        ours, sockets = _this_hub(), app.loaded("gevent._socketcommon")
        if ours is not None and sockets and (apps := _apps_hub()) is not None:
            for sock in app.instances(sockets.SocketMixin):
                if getattr(sock, "hub", None) is ours and (fd := sock.fileno()) >= 0:
                    sock.hub = apps
                    sock._read_event, sock._write_event = apps.loop.io(fd, 1), apps.loop.io(fd, 2)


def enter(workspace: Workspace) -> _HandOver:
    return _HandOver()


def spawner() -> Iterator[Callable[[Callable[[], object]], object]]:
    monkey = app.loaded("gevent.monkey")
    if monkey and monkey.is_module_patched("socket") and (hub := _apps_hub()) is not None:
        if _thread.get_ident() != hub.thread_ident:  # which could not wait for its own greenlet
            yield lambda job: hub.loop.run_callback_threadsafe(app.loaded("gevent").spawn, job)


def _destroy_hub() -> None:
    """Its descriptors would outlive the thread."""
    if (hub := _this_hub()) is not None:
        hub.destroy()


threads.at_thread_end.append(_destroy_hub)
