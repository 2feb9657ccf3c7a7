"""SQLAlchemy, sync and async."""

from __future__ import annotations

from ..inspect import app

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..evaluate.session import Workspace
    from ..runtime.changes import Shared


def describe() -> Iterator[str]:
    yield f"SQLAlchemy {app.loaded('sqlalchemy').__version__}"


def enter(workspace: Workspace) -> Shared:
    from . import sqlalchemy_connections as connections

    if "sqlalchemy" not in workspace.kept:
        workspace.kept["sqlalchemy"] = connections.Opened(workspace)
    return connections.recording


def open_transactions(workspace: Workspace) -> Iterator[str]:
    if opened := workspace.kept.get("sqlalchemy"):
        opened.give_back_spares()
        if opened.has_written():
            yield "a SQLAlchemy transaction"


def record_queries(run: Callable[..., Any]) -> Iterator[Callable[[], None]]:
    """Every statement reaches its driver through one of three methods of the dialect."""
    from .tools import app_line, callers, patch

    def execute(original: Any, dialect: Any, cursor: Any, sql: str, *rest: Any, **more: Any) -> Any:
        return run(
            lambda: original(dialect, cursor, sql, *rest, **more),
            sql,
            rest[0] if rest and original.__name__ != "do_execute_no_params" else None,
            dialect.name,
            lambda: app_line(callers()),
        )

    for cls in app.subclasses(app.loaded("sqlalchemy.engine.default").DefaultDialect):
        for name in ("do_execute", "do_executemany", "do_execute_no_params"):
            if name in vars(cls):
                yield patch(cls, name, execute)
