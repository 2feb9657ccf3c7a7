"""`probe.errors`: the last exceptions of real requests."""

from __future__ import annotations

import time

from ...events import lease
from .. import ProbeError
from ..results import Table, counted
from . import failures

_KEPT = 20
_LIVE = 3  # a live frame may hold one of the few connections of a pool


class _Recording:
    def __init__(self, seconds: float) -> None:
        self.caught: list[failures.Caught] = []
        self.since = time.strftime("%H:%M:%S")
        self.lease = lease.Lease(seconds, failures.catching, at_end=self._end)
        failures.listeners[:] = [self._add]

    def _add(self, caught: failures.Caught) -> None:
        # One exception passes several hooks on its way out.
        if self.lease.left and not any(one.error is caught.error for one in self.caught[:]):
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
    lease.check_seconds(seconds)
    recording = _recording
    if recording is None or not recording.lease.left:
        if stop:
            return Table("not recording", "")
        _recording = _Recording(seconds)
        if not failures.hooked:
            _recording.lease.end()
            raise ProbeError("probe.errors needs Django, Flask or Starlette to serve this app.")
        again = " again (the last recording has ended)" if recording else ""
        return Table(f"recording from now on{again}: make the request, then call this again", "")
    rows = [caught.describe() for caught in recording.caught[:]]
    recording.lease.end() if stop else recording.lease.renew(seconds)
    title = (
        f"{'the last ' * (len(rows) == _KEPT)}{counted(len(rows), 'error')} since {recording.since}"
    )
    notes = ["", f"The last one: {rows[-1]!r}"] if rows else []
    return Table(title + "; stopped" * stop, "time request type message at", rows, notes)
