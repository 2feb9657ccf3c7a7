"""Be the server for one request: call a WSGI or an ASGI application as a server would."""

from __future__ import annotations

import _contextvars
import io
import sys
import time
from urllib.parse import unquote

from ... import adapters
from ...adapters.tools import onion
from ...events import lease
from ...inspect import app
from ...inspect.source import COROUTINE
from ...runtime.stopping import Stopped
from .. import ProbeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...runtime.stopping import Stopper
    from .messages import Answer, Request


def entrances() -> list[Any]:
    """What the servers call, with all that is wrapped around the app. Failing that, the apps."""
    found = adapters.collect("served")
    if len(found) != 1:  # a process may run a second server, for its metrics say
        applications = adapters.collect("applications")
        known = set(map(id, applications))
        main = [one for one in found if known & set(map(id, onion(one, lambda _: False)))]
        found = main or found or applications
    return list({id(one): one for one in found}.values())


def is_asgi(application: Any) -> bool:
    call = application if hasattr(application, "__code__") else type(application).__call__
    code = getattr(call, "__code__", None)
    return code is not None and bool(code.co_flags & COROUTINE or "receive" in code.co_varnames)


def _address(request: Request) -> tuple[str, int]:
    host, _, port = request.headers["host"].rpartition(":")
    if port.isdigit():
        return host, int(port)
    return request.headers["host"], 443 if request.scheme == "https" else 80


def call_wsgi(application: Any, request: Request, answer: Answer) -> None:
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
        answer.status, answer.headers = int(status[:3]), [(str(a), str(b)) for a, b in headers]
        return answer.write

    chunks = application(environ, start_response)
    deadline = time.monotonic() + answer.STREAM_SECONDS
    try:
        for chunk in chunks:
            answer.write(chunk)
            answer.cut |= answer.is_endless and time.monotonic() > deadline
            if answer.cut:
                break
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


def call_asgi(application: Any, request: Request, answer: Answer, stopper: Stopper) -> None:
    """Run it as a task on the app's loop, in the caller's context, and wait for it."""
    import asyncio

    from ...handoff import eventloop
    from ...handoff.interruptible import Interruptible

    loop = eventloop.app_loop()
    if loop is None:
        raise ProbeError("this ASGI app has no running asyncio loop to take the request.")
    done, outcome, tasks = lease.held_lock(), [], []
    hung_up = asyncio.Event()

    async def guarded() -> None:
        try:
            await Interruptible(_exchange(application, request, answer, hung_up), stopper)
        except BaseException as error:  # even SystemExit must not reach the app's loop
            outcome.append(error)
            eventloop.pass_on_signal(error)

    def begin() -> None:
        if stopper.reason:
            done.release()
        else:
            tasks.append(asyncio.ensure_future(guarded()))
            tasks[0].add_done_callback(lambda _: done.release())

    loop.call_soon_threadsafe(begin, context=_contextvars.copy_context())
    while not done.acquire(timeout=0.02):
        if loop.is_closed():
            raise ProbeError("the app closed its event loop.")
        if stopper.reason and not hung_up.is_set():
            # As when a client leaves. Cancelling would cancel what the view awaits, the app's too.
            loop.call_soon_threadsafe(hung_up.set)
    if stopper.reason:
        raise Stopped().with_traceback(outcome[0].__traceback__ if outcome else None)
    if outcome:
        raise outcome.pop()


async def _exchange(application: Any, request: Request, answer: Answer, hung_up: Any) -> None:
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
        answer.cut |= not hung_up.is_set()
        hung_up.set()

    async def receive() -> object:
        if unread:
            return unread.pop()
        await hung_up.wait()
        return {"type": "http.disconnect"}

    async def send(message: Any) -> None:
        if message["type"] == "http.response.start":
            answer.status = int(message["status"])
            pairs = message.get("headers", ())
            answer.headers = [(a.decode("latin-1"), b.decode("latin-1")) for a, b in pairs]
            if answer.is_endless:
                timers.append(asyncio.get_running_loop().call_later(answer.STREAM_SECONDS, hang_up))
        elif message["type"] == "http.response.body":
            answer.write(message.get("body", b""))
            if answer.cut or not message.get("more_body"):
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
