"""Django."""

from __future__ import annotations

import _contextvars
import sys

from ..inspect import app
from ..runtime import changes, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..evaluate.session import Workspace
    from ..shared.devrule import Facts

    Undo = Callable[[], object]

_user: _contextvars.ContextVar[Any] = _contextvars.ContextVar("user", default=None)
_awaited_at: _contextvars.ContextVar[Any] = _contextvars.ContextVar("awaited_at", default=None)


def describe() -> Iterator[str]:
    if _settings() is not None:
        yield f"Django {app.loaded('django').__version__}"


def _settings() -> Any:
    """The settings if the app has loaded them. Touching the lazy object would load them."""
    lazy = app.loaded("django.conf").settings
    return lazy if lazy.configured else None


def settings() -> Iterator[Facts]:
    if (found := _settings()) is not None:
        yield {
            "django_debug": bool(found.DEBUG),
            "settings_module": str(getattr(found, "SETTINGS_MODULE", None) or ""),
            "databases": [
                (f"Django's DATABASES[{alias!r}]", str(db.get("HOST") or ""), str(db.get("NAME")))
                for alias, db in list(found.DATABASES.items())
                if not any(kind in str(db.get("ENGINE")) for kind in ("sqlite", "spatialite"))
            ],
        }


def applications() -> Iterator[object]:
    """The handlers with the middleware loaded; the static files' wrapper has none."""
    if base := app.loaded("django.core.handlers.base"):
        for handler in app.instances(base.BaseHandler):
            if vars(handler).get("_middleware_chain") and "test" not in type(
                handler
            ).__module__.split("."):
                yield handler


def _models() -> list[type]:
    registry = app.loaded("django.apps")
    by_app = list(registry.apps.all_models.values()) if registry else []
    return [model for models in by_app for model in list(models.values())]


def lookup(name: str) -> Iterator[dict[str, object]]:
    yield {f"{model.__module__}.{name}": model for model in _models() if model.__name__ == name}
    if (found := _settings()) is not None:
        if name == "settings":
            yield {name: found}
        elif name.isupper() and name in dir(found._wrapped):
            yield {name: getattr(found._wrapped, name)}


def names() -> Iterator[str]:
    yield from (model.__name__ for model in _models())
    yield "settings"


def _connections() -> list[Any]:
    """This thread's, which are therefore ours."""
    db = app.loaded("django.db")
    if db is None or _settings() is None:
        return []
    local = db.connections._connections
    return [getattr(local, alias) for alias in db.connections if hasattr(local, alias)]


def enter(workspace: Workspace) -> None:
    if "django" not in workspace.kept:
        workspace.kept["django"] = True
        workspace.at_end(_close_connections)
        if sync := app.loaded("asgiref.sync"):
            _keep_async_calls_apart(sync, workspace)


def _keep_async_calls_apart(sync: Any, workspace: Workspace) -> None:
    """The async ORM gets a thread for the session, as for a request, and not the lasting one.

    A task that outlives the session keeps that thread, which then ends with the task.
    """
    context, variable = sync.ThreadSensitiveContext(), sync.SyncToAsync.thread_sensitive_context
    executors = sync.SyncToAsync.context_to_thread_executor  # its keys are weak
    # Its thread starts with the first call. One that inherited the key would keep itself alive.
    executor = sync.ThreadPoolExecutor(1, initializer=variable.set, initargs=(None,))
    executors[context] = executor
    variable.set(context)

    def end() -> None:
        if not executor._threads:
            return
        from ..handoff import eventloop

        if not eventloop.is_inherited(variable, context):
            del executors[context]
            closed = executor.submit(_close_connections)
            executor.shutdown(wait=False)
            closed.exception(1)

    workspace.at_end(end)


def _close_connections() -> None:
    for connection in _connections():
        if _in_transaction(connection):
            connection.connection.rollback()  # an in-memory SQLite database ignores close()
        connection.close()
        delattr(app.loaded("django.db").connections._connections, connection.alias)


def _in_transaction(connection: Any) -> bool:
    from .tools import in_transaction

    return connection.connection is not None and bool(
        connection.in_atomic_block
        or not connection.autocommit
        or in_transaction(connection.connection)
    )


def open_transactions(workspace: Workspace) -> Iterator[str]:
    for connection in _connections():
        if _in_transaction(connection):
            yield f"a transaction on the Django database {connection.alias!r}"


def harmless_reprs() -> Iterator[str]:
    yield from ("django.http.request", "django.http.response")


def unwrap(function: Any) -> Iterator[object]:
    """`as_view` makes a function for a class, and REST framework a class for a function."""
    from .tools import held

    if function.__code__.co_name == "view" and (cls := vars(function).get("view_class")):
        handlers = vars(cls).values() if cls.__qualname__ == "WrappedAPIView" else ()
        yield next(filter(None, (held(one).get("func") for one in handlers)), cls)


def prepare(request: Any) -> Iterator[Undo]:
    """An allowed host, a CSRF token and the user. Nothing is written: no session, no last login."""
    if (found := _settings()) is None:
        return
    yield _close_connections
    headers, hosts = request.headers, [host.lstrip(".") for host in found.ALLOWED_HOSTS]
    if hosts and not {"*", "localhost"} & set(hosts):
        headers.setdefault("host", hosts[0])
    cookies = [headers["cookie"]] if "cookie" in headers else []
    if request.method not in ("GET", "HEAD"):
        name = found.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-").lower()
        pasted = dict(pair.strip().partition("=")[::2] for pair in "".join(cookies).split(";"))
        token = headers.setdefault(
            name, pasted.get(found.CSRF_COOKIE_NAME, "attachrepl".ljust(32, "0"))
        )
        if found.CSRF_COOKIE_NAME not in pasted:
            headers["cookie"] = "; ".join([*cookies, f"{found.CSRF_COOKIE_NAME}={token}"])
        if request.scheme == "https":
            headers.setdefault("referer", f"https://{headers.get('host', 'localhost')}/")
    if request.user is not None and app.loaded("django.contrib.auth.middleware"):
        user, model = request.user, app.loaded("django.contrib.auth").get_user_model()
        if isinstance(user, (str, int)):
            field = "pk" if isinstance(user, int) else model.USERNAME_FIELD
            user = model._default_manager.filter(**{field: user}).first()
        if not isinstance(user, model):
            request.refuse(f"there is no user {request.user!r}. Give a user, its name or its key.")
        _user.set(user)
        _logging_in.__enter__()
        request.user = None  # it is taken care of
        yield _logging_in.__exit__


def _log_in() -> Undo:
    from .tools import patch

    def get_user(original: Any, request: object) -> object:
        return _user.get() or original(request)

    async def aget_user(original: Any, request: object) -> object:
        return _user.get() or await original(request)

    auth = app.loaded("django.contrib.auth")
    ours = (get_user, aget_user)
    undos = [patch(auth, one.__name__, one) for one in ours if hasattr(auth, one.__name__)]
    return lambda: [undo() for undo in undos]


_logging_in = changes.Shared(_log_in)


def record_queries(run: Any) -> Iterator[Undo]:
    """`execute_wrapper` covers one thread's connection, and async code queries on another."""
    from .tools import app_line, observe, patch, submodule

    def execute(original: Any, cursor: Any, sql: str, params: Any, *rest: Any, **more: Any) -> Any:
        return run(
            lambda: original(cursor, sql, params, *rest, **more),
            sql,
            params,
            cursor.db.alias,
            caller,
        )

    def caller() -> object:
        for frame in threads.stack(sys._getframe()):
            if frame.f_code.co_name == "thread_handler":  # sync_to_async's
                return _awaited_at.get()
            if frame.f_code.co_name == "render_annotated":  # a template's node
                node = frame.f_locals["self"]
                if getattr(node, "token", None) and app.is_own_file(node.origin.name):
                    return node.origin.name, node.token.lineno
            if found := app_line([frame]):
                return found
        return None

    def to_thread(*_: object, **__: object) -> None:
        if run.is_recording():
            _awaited_at.set(app_line(threads.stack(sys._getframe())))

    if _settings() is not None and app.loaded("django.db"):
        cursors = submodule("django.db.backends.utils").CursorWrapper
        yield patch(cursors, "_execute_with_wrappers", execute)
        asgiref = app.loaded("asgiref.sync")
        yield observe(asgiref.SyncToAsync, "__call__", to_thread)
        getattr(asgiref, "markcoroutinefunction", id)(asgiref.SyncToAsync.__call__)


def catch_errors(report: Callable[[Any, str], None]) -> Iterator[Undo]:
    """`got_request_exception` would miss what a middleware's `process_exception` answers."""
    from .tools import observe

    def seen(request: Any, error: object) -> None:
        if not isinstance(error, (handling.Http404, handling.PermissionDenied)):
            report(error, f"{request.method} {request.get_full_path()}")

    def from_a_view(_: object, error: object, request: object) -> None:
        seen(request, error)

    if base := app.loaded("django.core.handlers.base"):
        handling = app.loaded("django.core.handlers.exception")
        yield observe(base.BaseHandler, "process_exception_by_middleware", from_a_view)
        yield observe(handling, "response_for_exception", seen)


def routes() -> Iterator[tuple[object, str, object, object]]:
    from .tools import submodule

    def walk(resolver: Any, prefix: str, space: str) -> Iterator[Any]:
        for one in resolver.url_patterns:
            path = prefix + str(one.pattern).removeprefix("^")
            if hasattr(one, "url_patterns"):
                yield from walk(one, path, f"{space}{one.namespace}:" if one.namespace else space)
            else:
                cls = getattr(one.callback, "view_class", None)
                methods = cls and [m.upper() for m in cls.http_method_names if hasattr(cls, m)]
                yield methods, path, one.name and space + one.name, one.callback

    if getattr(_settings(), "ROOT_URLCONF", None):
        yield from walk(submodule("django.urls").get_resolver(), "/", "")


def middleware() -> Iterator[tuple[str, object]]:
    """The live chain, which lacks what raised MiddlewareNotUsed or was added to settings later."""
    from .tools import Function, held

    def behind(link: object) -> object:
        """Django puts a function before each middleware, and perhaps an adapter before that."""
        if type(link).__module__ == "asgiref.sync":
            link = vars(link).get("func") or vars(link).get("awaitable")
        if type(link) is Function and link.__code__.co_filename.endswith("handlers/exception.py"):
            return held(link).get("get_response")
        return None

    for handler in list(applications())[:1]:
        layer = behind(vars(handler)["_middleware_chain"])
        while layer is not None and getattr(layer, "__self__", None) is not handler:
            yield "middleware", layer
            layer = next(filter(None, map(behind, held(layer).values())), None)


def caches() -> Iterator[tuple[str, str, Callable[[Any], None] | None]]:
    if (found := _settings()) is not None:
        for alias, options in found.CACHES.items():
            backend = options["BACKEND"]
            yield f"Django {alias!r}", backend.rpartition(".")[2], _cache_reader(alias, backend)


def _cache_reader(alias: str, backend: str) -> Callable[[Any], None] | None:
    from .tools import submodule

    def read(listing: Any) -> None:
        cache = submodule("django.core.cache").caches.create_connection(alias)
        if "LocMemCache" in kinds:
            with cache._lock:
                entries, expiry = list(cache._cache.items()), cache._expire_info.copy()
            for key, data in entries:
                listing.add(key, data, submodule("pickle").loads, expiry.get(key))
        elif hasattr(cache, "client"):  # django-redis
            client = cache.client
            listing.add_redis(client.get_client(False), cache.make_key("*", "*"), client.decode)
        else:
            client = cache._cache
            listing.add_redis(
                client.get_client(), cache.make_key("*", "*"), client._serializer.loads
            )

    module, _, name = backend.rpartition(".")
    try:
        kinds = {cls.__name__ for cls in getattr(submodule(module), name).__mro__}
    except (ImportError, AttributeError):
        return None
    return read if kinds & {"LocMemCache", "RedisCache"} else None
