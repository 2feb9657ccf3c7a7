"""`probe.sql`: the queries of one piece of code.

The adapters' hooks see every query of the process. A context variable tells ours from the app's: it
follows the code into its tasks and through `sync_to_async`, and into no other request.
"""

from __future__ import annotations

import _contextvars
import re
import sys
import time

from ... import adapters
from ...adapters import support
from ...adapters.base import Adapter
from ...events import recording
from ...inspect import source
from ...inspect.errors import ProbeError
from ...inspect.frames import place
from ...inspect.values import snapshot
from ...runtime import faults
from ...runtime.changes import Changes, Shared
from ...shared.text import counted, cut
from ..results import Row, Table, lay_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_KEPT = 1000
_LONGEST_SQL = 10_000
_SECONDS = 3600
_N_PLUS_ONE = 3  # the fewest repeats that are flagged
_LITERALS = re.compile(r"'[^']*'|\$?\b\d+(\.\d+)?\b|%s|%\(\w+\)s")

recorders: _contextvars.ContextVar[tuple[Queries, ...]]
recorders = _contextvars.ContextVar("recorders", default=())


class _Recorder:
    """What the adapters send each query through."""

    def is_recording(self) -> bool:
        return bool(recorders.get())

    def run(
        self,
        execute: Callable[[], object],
        sql: object,
        params: object,
        database: str,
        caller: Callable[[], tuple[str, int] | None],
    ) -> object:
        if not (listening := recorders.get()):
            return execute()
        failure = None
        token = recorders.set(())  # a dialect's method may call its base's
        began = time.perf_counter()
        try:
            return execute()
        except Exception as error:
            failure = type(error).__name__
            raise
        finally:
            ms = round((time.perf_counter() - began) * 1000, 3)
            recorders.reset(token)
            with faults.contained("recording a query"):
                row = Row(sql=cut(str(sql), _LONGEST_SQL), params=snapshot(params, 500))
                row.update(ms=ms, database=database, error=failure)
                origin = caller()
                for queries in listening:
                    queries._add(Row(row), origin)


def _install(changes: Changes) -> None:
    adapters.collect(lambda adapter: adapter.record_queries(_Recorder(), changes))


_hooks = Shared(_install)


class Queries(list[Row]):
    """One row for each query. `groups` has one for each statement and line that caused it."""

    __module__ = "probe"

    def __init__(self) -> None:
        self.total = 0
        self.ms = 0.0
        self._groups: dict[object, Row] = {}
        self._files = source.Files()
        self._changes: Changes | None = None
        self._builtins: object = None

    def __enter__(self) -> Queries:
        if self._changes and self._changes.seconds_left:
            raise ProbeError("this probe.sql() is recording already; call probe.sql() again.")
        self._builtins = sys._getframe(1).f_builtins  # which hold the text of evaluated code
        self._changes = recording.start(
            "a recording of queries", _SECONDS, lambda own: own.use(_hooks)
        )
        recorders.set((*recorders.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        recorders.set(tuple(one for one in recorders.get() if one is not self))
        if self._changes:
            self._changes.undo()
        self._files.clear()

    def _add(self, row: Row, origin: tuple[str, int] | None) -> None:
        if not (self._changes and self._changes.seconds_left):  # a task that outlived the block
            return
        self.total += 1
        self.ms = round(self.ms + row["ms"], 3)
        row.update(at=origin and place(*origin), n_plus_one=False)
        key = re.sub(r"\?(, ?\?)+", "?", _LITERALS.sub("?", row["sql"])), origin
        if key not in self._groups and len(self._groups) < _KEPT:
            group = Row(count=0, ms=0.0, at=row["at"], line=self._text(origin), sql=row["sql"])
            self._groups[key] = group.live(queries=[])
        if key in self._groups:
            group = self._groups[key]
            group.update(count=group["count"] + 1, ms=round(group["ms"] + row["ms"], 3))
            reads = row["sql"].lstrip("( \n")[:4].upper() in ("SELE", "WITH")
            group["n_plus_one"] = reads and group["count"] >= _N_PLUS_ONE
            if len(self) < _KEPT:
                self.append(row)
                group.queries.append(row)
                for one in (*group.queries[:_N_PLUS_ONE], row):
                    one["n_plus_one"] = group["n_plus_one"]

    def _text(self, origin: tuple[str, int] | None) -> str | None:
        if origin is None:
            return None
        return cut(self._files.line(*origin, self._builtins), 200)

    @property
    def groups(self) -> Table:
        rows = list(self._groups.values())
        return Table(counted(len(rows), "group"), "count ms n_plus_one at sql", rows)

    def __repr__(self) -> str:
        if self._changes is None:
            return "nothing is recorded yet: write `with probe.sql() as q:`, then look at q"
        groups = list(self._groups.values())
        repeated = [group for group in groups if group["n_plus_one"]]
        title = counted(self.total, "query", "queries")
        if repeated:
            counts = [group["count"] for group in repeated]
            title += f" ({' + '.join(map(str, filter(None, [self.total - sum(counts), *counts])))})"
        rows = [{**one, "ms": f"{one['ms']:.1f}", "sql": _short(one["sql"])} for one in groups]
        lines = [f"{title} in {self.ms:.1f} ms" if self.total else title]
        lines += lay_out("count ms at sql", rows)
        for group in repeated[:20]:
            origin = f" from {group['at']}: {group['line']}" if group["at"] else ""
            lines.append(f"N+1: {group['count']:,} queries{origin}")
        if self.total > len(self):
            lines.append(f"Only the first {len(self):,} are kept as rows.")
        return "\n".join(lines)


def _short(statement: str) -> str:
    """The table and the condition say more than the list of columns."""
    return re.sub(
        r"^SELECT (?:(?! FROM ).){30,} FROM ", "SELECT ... FROM ", " ".join(statement.split())
    )


def sql() -> Queries:
    """Record the queries that the code in a `with` block makes, and no other request's.

    Django and SQLAlchemy, sync and async. Each row has sql, params, ms, database, error, at (the
    app's line that caused it) and n_plus_one. `q.groups` has the repeats together, `q.total` the
    count, and `q.ms` the time. A SELECT that one line makes three times or more is an N+1.
    """
    if not adapters.any_has(Adapter.record_queries):
        raise ProbeError(f"probe.sql needs {support.FOR_QUERIES}, and this app has loaded neither.")
    return Queries()
