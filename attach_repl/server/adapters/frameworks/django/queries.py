"""Django's queries, and the line or template that caused each."""

from __future__ import annotations

import _contextvars
import sys

from ....inspect import app
from ....inspect.frames import app_line
from ....runtime import threads
from ....runtime.changes import Changes
from .conf import loaded_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ...base import (
        Place,
        QueryRecorder,
    )


_awaited_at: _contextvars.ContextVar[Place | None]
_awaited_at = _contextvars.ContextVar("awaited_at", default=None)


def record_queries(recorder: QueryRecorder, changes: Changes) -> None:
    """`execute_wrapper` covers one thread's connection, and async code queries on another."""

    def execute(original: Any, cursor: Any, sql: str, params: Any, *rest: Any, **more: Any) -> Any:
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

    if loaded_settings() is not None and app.loaded("django.db"):
        cursors = app.submodule("django.db.backends.utils").CursorWrapper
        changes.patch(cursors, "_execute_with_wrappers", execute)
        asgiref = app.loaded("asgiref.sync")
        changes.observe(asgiref.SyncToAsync, "__call__", to_thread)
        getattr(asgiref, "markcoroutinefunction", id)(asgiref.SyncToAsync.__call__)
