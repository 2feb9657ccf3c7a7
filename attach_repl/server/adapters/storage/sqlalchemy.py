"""SQLAlchemy, sync and async."""

from __future__ import annotations

from ...inspect import app
from ...inspect.frames import app_line, callers
from ...runtime import threads
from ...runtime.changes import Changes
from ..base import Adapter
from . import sqlalchemy_connections as connections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    from ...runtime.workspace import Workspace
    from ..base import (
        QueryRecorder,
    )


class SQLAlchemy(Adapter):
    name = "SQLAlchemy"

    def describe(self) -> Iterator[str]:
        yield f"SQLAlchemy {app.loaded('sqlalchemy').__version__}"

    def enter(self, workspace: Workspace, changes: Changes) -> None:
        workspace.once(connections.Opened)
        changes.use(connections.tracking)

    def open_transactions(self, workspace: Workspace) -> Iterator[str]:
        if opened := workspace.find(connections.Opened):
            opened.give_back_spares()
            if opened.has_written():
                yield "a SQLAlchemy transaction"

    def record_queries(self, recorder: QueryRecorder, changes: Changes) -> None:
        """Every statement reaches its driver through one of three methods of the dialect."""

        def execute(
            original: Any, dialect: Any, cursor: Any, sql: str, *rest: Any, **more: Any
        ) -> Any:
            return recorder.run(
                lambda: original(dialect, cursor, sql, *rest, **more),
                sql,
                rest[0] if rest and original.__name__ != "do_execute_no_params" else None,
                dialect.name,
                lambda: app_line(callers()),
            )

        for cls in app.subclasses(app.loaded("sqlalchemy.engine.default").DefaultDialect):
            for name in ("do_execute", "do_executemany", "do_execute_no_params"):
                if name in vars(cls):
                    changes.patch(cls, name, execute)

    def outer_frames(self) -> Iterator[FrameType]:
        """The async API runs in a greenlet, whose stack ends short of the code that awaits it."""
        greenlet = app.loaded("greenlet")
        if greenlet and hasattr(
            current := greenlet.getcurrent(), "__sqlalchemy_greenlet_provider__"
        ):
            yield from threads.stack(current.parent.gr_frame)


ADAPTER = SQLAlchemy()
