"""`probe.errors`: the last exceptions of real requests."""

from __future__ import annotations

import time

from ...adapters import support
from ...events import recording
from ...inspect.errors import ProbeError
from ...runtime.changes import Changes
from ...shared.text import counted
from ..results import Table
from . import failures

_KEPT = 20
_LIVE = 3  # a live frame may hold one of the few connections of a pool


class _Recording:
    def __init__(self, seconds: float) -> None:
        self.caught: list[failures.Caught] = []
        self.since = time.strftime("%H:%M:%S")
        self.hooks = recording.start("a recording of errors", seconds, self._install)

    def _install(self, changes: Changes) -> None:
        changes.use(failures.catching)
        if not failures.catching.is_in_place:
            raise ProbeError(f"probe.errors needs {support.FOR_ERRORS} to serve this app.")
        failures.listeners[:] = [self._add]
        changes.add(self._end)

    def _add(self, caught: failures.Caught) -> None:
        # One exception passes several hooks on its way out.
        if not any(one.error is caught.error for one in self.caught[:]):
            self.caught.append(caught)
            del self.caught[:-_KEPT]
            for older in self.caught[:-_LIVE]:
                older.let_go()

    def _end(self) -> None:
        if self._add in failures.listeners:
            failures.listeners.remove(self._add)
        self.caught.clear()


_recording: _Recording | None = None


def errors(*, seconds: float = 1800, stop: bool = False) -> Table:
    """The last 20 exceptions of real requests since this was first called, oldest first.

    Each row has time, request, type, message, at, locals and traceback; `.exception`, `.frames`
    and `.locals` are the live objects, for the last three. Answers such as a 404 are left out.
    Recording ends `seconds` after the latest call, or at once with `stop=True`.
    """
    global _recording
    recording.check_seconds(seconds)
    current = _recording
    if current is None or not current.hooks.seconds_left:
        if stop:
            return Table("not recording", "")
        _recording = _Recording(seconds)
        again = " again (the last recording has ended)" if current else ""
        return Table(f"recording from now on{again}: make the request, then call this again", "")
    rows = [caught.describe() for caught in current.caught[:]]
    title = f"{counted(len(rows), 'error')} since {current.since}"
    if len(rows) == _KEPT:
        title = f"the last {title}"
    if stop:
        current.hooks.undo()
        title += "; stopped"
    else:
        current.hooks.expire_in(seconds)
    notes = ["", f"The last one: {rows[-1]!r}"] if rows else []
    return Table(title, "time request type message at", rows, notes)
