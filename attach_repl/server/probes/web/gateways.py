"""Be the server for one request: call a WSGI or an ASGI application as a server would."""

from __future__ import annotations

import io
import sys
import time
from urllib.parse import unquote

from ... import adapters
from ...adapters.nesting import middleware_from
from ...inspect import app
from ...inspect.codeflags import COROUTINE, VARARGS
from ...inspect.errors import ProbeError
from ...inspect.wrappers import function_of
from ...runtime.stopping import Stopped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...runtime.control import Control
    from .messages import HttpRequest, RawResponse


def served_apps() -> list[Any]:
    """What the servers call, with all that is wrapped around the app. Failing that, the apps."""
    found = adapters.collect(lambda adapter: adapter.served())
    if len(found) != 1:  # a process may run a second server, for its metrics say
        applications = adapters.applications()
        known = set(map(id, applications))
        main = [one for one in found if known & set(map(id, middleware_from(one, lambda _: False)))]
        found = main or found or list(filter(_speaks_a_gateway_protocol, applications))
    return list({id(one): one for one in found}.values())


def _speaks_a_gateway_protocol(application: object) -> bool:
    """WSGI takes two arguments, and ASGI three."""
    function = function_of(application)
    if function is None or function.__code__.co_flags & VARARGS:
        return callable(application)
    return bool(function.__code__.co_argcount - (function is not application) >= 2)


def is_asgi(application: Any) -> bool:
    call = application if hasattr(application, "__code__") else type(application).__call__
    code = getattr(call, "__code__", None)
    return code is not None and bool(code.co_flags & COROUTINE or "receive" in code.co_varnames)


def _address(request: HttpRequest) -> tuple[str, int]:
    host, _, port = request.headers["host"].rpartition(":")
    if port.isdigit():
        return host, int(port)
    return request.headers["host"], 443 if request.scheme == "https" else 80


def call_wsgi(application: Any, request: HttpRequest, raw: RawResponse) -> None:
    host, port = _address(request)
    environ = {
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(request.path, "latin-1"),
        "QUERY_STRING": request.query,
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": "127.0.0.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": request.scheme,
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, text in request.headers.items():
        prefix = "" if name in ("content-type", "content-length") else "HTTP_"
        environ[prefix + name.upper().replace("-", "_")] = text.encode().decode("latin-1")

    def start_response(status: str, headers: Any, exc_info: object = None) -> object:
        raw.status, raw.headers = int(status[:3]), [(str(a), str(b)) for a, b in headers]
        return raw.write

    chunks = application(environ, start_response)
    deadline = time.monotonic() + raw.STREAM_SECONDS
    try:
        for chunk in chunks:
            raw.write(chunk)
            raw.cut |= raw.is_endless and time.monotonic() > deadline
            if raw.cut:
                break
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


def call_asgi(application: Any, request: HttpRequest, raw: RawResponse, control: Control) -> None:
    """Run it as a task on the app's loop, in the caller's context, and wait for it."""
    import asyncio

    from ...handoff import eventloop

    loop = eventloop.app_loop()
    if loop is None:
        raise ProbeError("this ASGI app has no running asyncio loop to take the request.")
    hung_up = asyncio.Event()
    try:
        eventloop.run(
            loop,
            lambda: _exchange(application, request, raw, hung_up),
            control,
            # As when a client leaves. Cancelling would cancel what the view awaits, the app's too.
            on_stop=hung_up.set,
            withdrawn="the request was not sent",
        )
    except BaseException as error:
        if control.stopper.reason:
            raise Stopped().with_traceback(error.__traceback__) from None
        raise
    control.stopper.check()


async def _exchange(application: Any, request: HttpRequest, raw: RawResponse, hung_up: Any) -> None:
    import asyncio

    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.scheme,
        "root_path": "",
        "path": unquote(request.path),
        "raw_path": request.path.encode(),
        "query_string": request.query.encode(),
        "headers": [(name.encode(), text.encode()) for name, text in request.headers.items()],
        "client": ("127.0.0.1", 0),
        "server": _address(request),
        "state": _lifespan_state(),
    }
    unread = [{"type": "http.request", "body": request.body, "more_body": False}]
    timers = []

    def hang_up() -> None:
        raw.cut |= not hung_up.is_set()
        hung_up.set()

    async def receive() -> object:
        if unread:
            return unread.pop()
        await hung_up.wait()
        return {"type": "http.disconnect"}

    async def send(message: Any) -> None:
        if message["type"] == "http.response.start":
            raw.status = int(message["status"])
            pairs = message.get("headers", ())
            raw.headers = [(a.decode("latin-1"), b.decode("latin-1")) for a, b in pairs]
            if raw.is_endless:
                timers.append(asyncio.get_running_loop().call_later(raw.STREAM_SECONDS, hang_up))
        elif message["type"] == "http.response.body":
            raw.write(message.get("body", b""))
            if raw.cut or not message.get("more_body"):
                hung_up.set()
            if message.get("more_body"):
                await asyncio.sleep(0)  # a socket would make a quick stream give way too

    try:
        await application(scope, receive, send)
    finally:
        for timer in timers:
            timer.cancel()


def _lifespan_state() -> dict[str, object]:
    """Under any server, the lifespan is a task that holds its scope and waits for shutdown."""
    from ..state.activity import awaiting

    for task in app.loaded("asyncio").all_tasks():
        for frame in awaiting(task):
            scope = frame.f_locals.get("scope")
            if type(scope) is dict and scope.get("type") == "lifespan":
                return dict(scope.get("state") or {})
    return {}
