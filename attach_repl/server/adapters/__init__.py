"""One adapter for each framework. An adapter loads only once the app has imported its framework.

An adapter defines any of these hooks; all but `enter` are generators:

    describe()                     the framework's name and version
    settings()                     facts for the dev rule
    applications()                 the live application objects
    lookup(name), names()          what bare names mean to the framework
    enter(workspace)               before an evaluation; may return a context manager to hold
    open_transactions(workspace)   after an evaluation

And for the probes (docs/extending.md has the details):

    served()                       the callables that servers hand their requests to
    spawner()                      what starts a request, if the app's are not threads
    prepare(request)               fit a probe's request to the app; yields what to call after it
    record_queries(run)            send queries through `run`; yields what undoes that
    catch_errors(report)           `report` what requests raise; yields what undoes that
    routes(), middleware()         the app as it is assembled
    caches()                       each cache, and how to read it
    unwrap(function)               what a function that the framework made stands for
    harmless_reprs()               the modules whose `__repr__` methods load nothing

Every attach loads the adapters, so a probe's hook imports what it needs when it is called.
"""

from __future__ import annotations

import sys

from ..inspect import app

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..evaluate.session import Workspace

# Each adapter, and the modules that show that the app uses it.
_SIGNS = {
    "django.conf": "django",
    "flask": "flask",
    "gevent.hub": "gevent",
    "sqlalchemy": "sqlalchemy",
    **dict.fromkeys(("starlette.applications", "uvicorn.config", "aiohttp.web"), "asgi"),
    **dict.fromkeys(("wsgiref.simple_server", "werkzeug.serving", "gunicorn.workers.base"), "wsgi"),
}


def adapters() -> list[Any]:
    found = {
        _SIGNS[sign]: None for sign in filter(sys.modules.__contains__, _SIGNS) if app.loaded(sign)
    }
    return [__import__(name, globals(), None, ["*"], 1) for name in found]


def each(hook: str, *arguments: object) -> Iterator[Any]:
    """What the adapters' `hook` yields."""
    for adapter in adapters():
        if hasattr(adapter, hook):
            yield from getattr(adapter, hook)(*arguments)


def collect(hook: str, *arguments: object) -> list[Any]:
    return list(each(hook, *arguments))


class entered:
    """Every adapter's `enter`, for the length of one evaluation."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._held: list[Any] = []

    def __enter__(self) -> None:
        wanted = [one.enter(self._workspace) for one in adapters() if hasattr(one, "enter")]
        for context in filter(None, wanted):
            context.__enter__()
            self._held.append(context)

    def __exit__(self, *_: object) -> None:
        while self._held:
            self._held.pop().__exit__(None, None, None)
