"""SQLAlchemy, sync and async.

To close only what evaluated code opened, two constructors are wrapped while an evaluation runs.
SQLAlchemy's events would not do: adding a listener can break a request that is iterating them.
"""

from __future__ import annotations

import _contextvars
import sys

from .. import app, capture, hooks, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..session import Workspace

_opened: _contextvars.ContextVar[list[tuple[Any, Any]] | None]  # each with its loop, if async
_opened = _contextvars.ContextVar("opened", default=None)


def describe() -> Iterator[str]:
    yield f"SQLAlchemy {app.loaded('sqlalchemy').__version__}"


def _record(cls: Any) -> Callable[[], None]:
    original = cls.__init__

    def __init__(self: object, *arguments: object, **options: object) -> None:
        original(self, *arguments, **options)
        opened, output = _opened.get(), capture.current.get()
        if opened is not None and output is not None and not output.closed and not _for_a_session():
            asyncio = app.loaded("asyncio")
            opened.append((self, asyncio and asyncio._get_running_loop()))

    __init__.__wrapped__ = original  # type: ignore[attr-defined]
    cls.__init__ = __init__
    return lambda: setattr(cls, "__init__", original)


def _for_a_session() -> bool:
    """A session closes its own connections, and the session may be the app's."""
    return any(f.f_code.co_name == "_connection_for_bind" for f in threads.stack(sys._getframe()))


def _install() -> Callable[[], object]:
    orm = app.loaded("sqlalchemy.orm")
    undos = [_record(app.loaded("sqlalchemy").engine.Connection)]
    undos += [_record(orm.Session)] if orm else []
    return lambda: [undo() for undo in undos]


_recording = hooks.Shared(_install)


def enter(workspace: Workspace) -> hooks.Shared:
    if "sqlalchemy" not in workspace.kept:
        opened = workspace.kept["sqlalchemy"] = []
        _opened.set(opened)
        workspace.at_end(lambda: _close(opened))
    return _recording


def _close(opened: list[tuple[Any, Any]]) -> None:
    while opened:
        one, loop = opened.pop()
        if loop is not None and loop.is_running():  # an async driver closes only on its loop
            closing = app.loaded("sqlalchemy.util").greenlet_spawn(one.close)
            app.loaded("asyncio").run_coroutine_threadsafe(closing, loop).result(5)
        else:
            one.close()


def open_transactions(workspace: Workspace) -> Iterator[str]:
    opened = workspace.kept.get("sqlalchemy", [])
    opened[:] = [entry for entry in opened if not getattr(entry[0], "closed", False)]
    if any(_has_written(one) for one, _ in opened):
        yield "a SQLAlchemy transaction"


def _has_written(one: Any) -> bool:
    """Any read begins a transaction too; that is no news. Drivers other than SQLite cannot tell."""
    if not one.in_transaction():
        return False
    if not hasattr(one, "get_bind"):
        raw = one.connection.driver_connection
        return bool(getattr(raw, "in_transaction", True))
    transaction = one.get_transaction()
    connections = {entry[0] for entry in transaction._connections.values()}
    return bool(one.new or one.dirty or one.deleted) or any(map(_has_written, connections))


def record_queries(run: Callable[..., Any]) -> Iterator[Callable[[], None]]:
    """Every statement reaches its driver through one of three methods of the dialect."""
    from .tools import app_line, patch

    def execute(original: Any, dialect: Any, cursor: Any, sql: str, *rest: Any, **more: Any) -> Any:
        return run(
            lambda: original(dialect, cursor, sql, *rest, **more),
            sql,
            rest[0] if rest and original.__name__ != "do_execute_no_params" else None,
            dialect.name,
            lambda: app_line(_callers()),
        )

    for cls in app.subclasses(app.loaded("sqlalchemy.engine.default").DefaultDialect):
        for name in ("do_execute", "do_executemany", "do_execute_no_params"):
            if name in vars(cls):
                yield patch(cls, name, execute)


def _callers() -> Iterator[Any]:
    """An async statement runs in a greenlet, whose stack ends short of the code that awaits it."""
    yield from threads.stack(sys._getframe())
    greenlet = app.loaded("greenlet")
    if greenlet and hasattr(current := greenlet.getcurrent(), "__sqlalchemy_greenlet_provider__"):
        yield from threads.stack(current.parent.gr_frame)
