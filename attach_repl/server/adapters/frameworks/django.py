"""Django."""

from __future__ import annotations

import _contextvars
import sys

from ...inspect import app
from ...inspect.attributes import Function, stored
from ...inspect.errors import ProbeError
from ...inspect.frames import app_line
from ...runtime import threads
from ...runtime.changes import Changes, Shared
from ..base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType, FunctionType
    from typing import Any

    from ...runtime.workspace import Workspace
    from ...shared.devrule import Facts
    from ..base import (
        Cache,
        CacheListing,
        CacheReader,
        Layer,
        Place,
        ProbeRequest,
        QueryRecorder,
        Report,
        Route,
    )

_user: _contextvars.ContextVar[Any] = _contextvars.ContextVar("user", default=None)
_awaited_at: _contextvars.ContextVar[Place | None]
_awaited_at = _contextvars.ContextVar("awaited_at", default=None)


class Django(Adapter):
    name = "Django"

    def describe(self) -> Iterator[str]:
        if _settings() is not None:
            yield f"Django {app.loaded('django').__version__}"

    def settings(self) -> Facts:
        if (found := _settings()) is None:
            return {}
        return {
            "django_debug": bool(found.DEBUG),
            "settings_module": str(getattr(found, "SETTINGS_MODULE", None) or ""),
            "databases": [
                (f"Django's DATABASES[{alias!r}]", str(db.get("HOST") or ""), str(db.get("NAME")))
                for alias, db in list(found.DATABASES.items())
                if not any(kind in str(db.get("ENGINE")) for kind in ("sqlite", "spatialite"))
            ],
        }

    def applications(self) -> Iterator[Any]:
        """The handlers with the middleware loaded; the static files' wrapper has none."""
        if base := app.loaded("django.core.handlers.base"):
            for handler in app.instances(base.BaseHandler):
                is_test_client = "test" in type(handler).__module__.split(".")
                if vars(handler).get("_middleware_chain") and not is_test_client:
                    yield handler

    def lookup(self, name: str) -> Iterator[dict[str, object]]:
        yield {f"{model.__module__}.{name}": model for model in _models() if model.__name__ == name}
        if (found := _settings()) is not None:
            if name == "settings":
                yield {name: found}
            elif name.isupper() and name in dir(found._wrapped):
                yield {name: getattr(found._wrapped, name)}

    def names(self) -> Iterator[str]:
        yield from (model.__name__ for model in _models())
        yield "settings"

    def enter(self, workspace: Workspace, changes: Changes) -> None:
        workspace.once(_own_connections)

    def open_transactions(self, workspace: Workspace) -> Iterator[str]:
        for connection in _connections():
            if _in_transaction(connection):
                yield f"a transaction on the Django database {connection.alias!r}"

    def harmless_reprs(self) -> Iterator[str]:
        yield from ("django.http.request", "django.http.response")

    def unwrap(self, function: FunctionType) -> Iterator[object]:
        """`as_view` makes a function for a class, and REST framework a class for a function."""
        if function.__code__.co_name == "view" and (cls := vars(function).get("view_class")):
            handlers = vars(cls).values() if cls.__qualname__ == "WrappedAPIView" else ()
            yield next(filter(None, (stored(one).get("func") for one in handlers)), cls)

    def prepare(self, request: ProbeRequest, workspace: Workspace, changes: Changes) -> None:
        """An allowed host, a CSRF token and the user. No session or last login is written."""
        if (found := _settings()) is None:
            return
        workspace.at_end(_close_connections)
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
                raise ProbeError(
                    f"there is no user {request.user!r}. Give a user, its name or its key."
                )
            _user.set(user)
            changes.use(_logging_in)
            request.user = None  # it is taken care of

    def record_queries(self, recorder: QueryRecorder, changes: Changes) -> None:
        """`execute_wrapper` covers one thread's connection, and async code queries on another."""

        def execute(
            original: Any, cursor: Any, sql: str, params: Any, *rest: Any, **more: Any
        ) -> Any:
            return recorder.run(
                lambda: original(cursor, sql, params, *rest, **more),
                sql,
                params,
                cursor.db.alias,
                caller,
            )

        def caller() -> Place | None:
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
            if recorder.is_recording():
                _awaited_at.set(app_line(threads.stack(sys._getframe())))

        if _settings() is not None and app.loaded("django.db"):
            cursors = app.submodule("django.db.backends.utils").CursorWrapper
            changes.patch(cursors, "_execute_with_wrappers", execute)
            asgiref = app.loaded("asgiref.sync")
            changes.observe(asgiref.SyncToAsync, "__call__", to_thread)
            getattr(asgiref, "markcoroutinefunction", id)(asgiref.SyncToAsync.__call__)

    def catch_errors(self, report: Report, changes: Changes) -> None:
        """`got_request_exception` would miss what a middleware's `process_exception` answers."""

        def seen(request: Any, error: BaseException) -> None:
            if not isinstance(error, (handling.Http404, handling.PermissionDenied)):
                report(error, f"{request.method} {request.get_full_path()}")

        def from_a_view(_: object, error: BaseException, request: object) -> None:
            seen(request, error)

        if base := app.loaded("django.core.handlers.base"):
            handling = app.loaded("django.core.handlers.exception")
            changes.observe(base.BaseHandler, "process_exception_by_middleware", from_a_view)
            changes.observe(handling, "response_for_exception", seen)

    def routes(self) -> Iterator[Route]:
        def walk(resolver: Any, prefix: str, space: str) -> Iterator[Route]:
            for one in resolver.url_patterns:
                path = prefix + str(one.pattern).removeprefix("^")
                if hasattr(one, "url_patterns"):
                    yield from walk(
                        one, path, f"{space}{one.namespace}:" if one.namespace else space
                    )
                else:
                    cls = getattr(one.callback, "view_class", None)
                    methods = cls and [m.upper() for m in cls.http_method_names if hasattr(cls, m)]
                    yield methods, path, one.name and space + one.name, one.callback

        if getattr(_settings(), "ROOT_URLCONF", None):
            yield from walk(app.submodule("django.urls").get_resolver(), "/", "")

    def middleware(self) -> Iterator[Layer]:
        """The live chain. It lacks what raised MiddlewareNotUsed, or came into settings later."""

        def behind(link: object) -> object:
            """Django puts a function before each middleware, and perhaps an adapter before that."""
            if type(link).__module__ == "asgiref.sync":
                link = vars(link).get("func") or vars(link).get("awaitable")
            if type(link) is Function and link.__code__.co_filename.endswith(
                "handlers/exception.py"
            ):
                return stored(link).get("get_response")
            return None

        for handler in list(self.applications())[:1]:
            layer = behind(vars(handler)["_middleware_chain"])
            while layer is not None and getattr(layer, "__self__", None) is not handler:
                yield "middleware", layer
                layer = next(filter(None, map(behind, stored(layer).values())), None)

    def caches(self) -> Iterator[Cache]:
        if (found := _settings()) is not None:
            for alias, options in found.CACHES.items():
                backend = options["BACKEND"]
                yield f"Django {alias!r}", backend.rpartition(".")[2], _cache_reader(alias, backend)

    def is_reloader(self, frame: FrameType) -> bool:
        return frame.f_code.co_name == "restart_with_reloader"

    def stand_ins(self) -> Iterator[tuple[str, str, str]]:
        yield "django.db.models.manager", "ManagerDescriptor", "manager"  # `Model.objects`
        yield "django.utils.functional", "LazyObject", "_wrapped"  # `settings`


ADAPTER = Django()


def _settings() -> Any:
    """The settings if the app has loaded them. Touching the lazy object would load them."""
    lazy = app.loaded("django.conf").settings
    return lazy if lazy.configured else None


def _models() -> list[type]:
    registry = app.loaded("django.apps")
    by_app = list(registry.apps.all_models.values()) if registry else []
    return [model for models in by_app for model in list(models.values())]


def _connections() -> list[Any]:
    """This thread's, which are therefore ours."""
    db = app.loaded("django.db")
    if db is None or _settings() is None:
        return []
    local = db.connections._connections
    return [getattr(local, alias) for alias in db.connections if hasattr(local, alias)]


def _own_connections(workspace: Workspace) -> None:
    workspace.at_end(_close_connections)
    if sync := app.loaded("asgiref.sync"):
        _keep_async_calls_apart(sync, workspace)


def _keep_async_calls_apart(sync: Any, workspace: Workspace) -> None:
    """Give the session's async ORM calls a thread of their own, as Django does for each request.

    Otherwise they would share asgiref's one global thread, and its connection, with the app.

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
        from ...handoff import eventloop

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
    from ..storage.drivers import in_transaction

    return connection.connection is not None and bool(
        connection.in_atomic_block
        or not connection.autocommit
        or in_transaction(connection.connection)
    )


def _log_in(changes: Changes) -> None:
    def get_user(original: Any, request: object) -> object:
        return _user.get() or original(request)

    async def aget_user(original: Any, request: object) -> object:
        return _user.get() or await original(request)

    auth = app.loaded("django.contrib.auth")
    for ours in (get_user, aget_user):
        if hasattr(auth, ours.__name__):
            changes.patch(auth, ours.__name__, ours)


_logging_in = Shared(_log_in)


def _cache_reader(alias: str, backend: str) -> CacheReader | None:
    def read(listing: CacheListing) -> None:
        from ..storage.caches import add_redis, add_stored

        cache = app.submodule("django.core.cache").caches.create_connection(alias)
        if "LocMemCache" in kinds:
            with cache._lock:
                entries, expiry = list(cache._cache.items()), cache._expire_info.copy()
            for key, data in entries:
                add_stored(listing, key, data, app.submodule("pickle").loads, expiry.get(key))
        elif hasattr(cache, "client"):  # django-redis
            client = cache.client
            add_redis(listing, client.get_client(False), cache.make_key("*", "*"), client.decode)
        else:
            client = cache._cache
            add_redis(
                listing, client.get_client(), cache.make_key("*", "*"), client._serializer.loads
            )

    module, _, name = backend.rpartition(".")
    try:
        kinds = {cls.__name__ for cls in getattr(app.submodule(module), name).__mro__}
    except (ImportError, AttributeError):
        return None
    return read if kinds & {"LocMemCache", "RedisCache"} else None
