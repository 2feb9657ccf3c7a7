"""SQLAlchemy, sync and async."""

from __future__ import annotations

from ...inspect import app
from ...runtime import threads
from ...runtime.changes import Changes
from ..base import Adapter
from . import sqlalchemy_connections as connections

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

    from ...runtime.workspace import Workspace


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

    def outer_frames(self) -> Iterator[FrameType]:
        """The async API runs in a greenlet, whose stack ends short of the code that awaits it."""
        greenlet = app.loaded("greenlet")
        current = greenlet and greenlet.getcurrent()
        if type(current).__name__ == "_AsyncIoGreenlet":
            yield from threads.stack(current.parent.gr_frame)


ADAPTER = SQLAlchemy()
