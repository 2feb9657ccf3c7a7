"""The cold path: find the process, check that we may, get its server running, and connect."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from .. import builds
from ..errors import Failure, Kind
from ..server.shared import unix
from ..server.shared.messages import About, Detach, Detached, Outcome, Status
from ..state import Folder
from ..target import checks, find, roles
from ..target.process import Process
from .connection import Connection, Silent

_RELOADER_NOTICES_WITHIN = 4.0
_STARTS_WITHIN = 10.0
_ENDS_WITHIN = 1.0


class Reached:
    def __init__(self, connection: Connection, process: Process, notes: list[str]) -> None:
        self.connection = connection
        self.cwd = process.cwd
        self.notes = notes
        self.reload_is_due: Callable[[], bool] | None = None


def reach(target: str, exact: bool, deadline: float, check: Callable[[], None]) -> Reached:
    """A connection to the process that holds the target's state. `check` may raise to give up."""
    while True:
        check()
        process = None
        try:
            process, notes = find.one(target, exact)
            supervisor = roles.supervisor(process) if target != str(process.pid) else None
            connection = _connect(process, deadline, settle=supervisor is not None)
            reached = Reached(connection, process, notes)
            if not (supervisor and roles.reloads(supervisor)):
                return reached
            reached.reload_is_due = _watch_sources(connection, process, deadline)
            if not reached.reload_is_due() or time.monotonic() > deadline:
                return reached
            connection.close()
        except find.NotYet:
            if time.monotonic() > deadline:
                raise
        except Failure as failure:
            followed = failure.kind == Kind.ATTACH and process and target != str(process.pid)
            if not (followed and process and _is_ending(process, deadline)):
                raise
        time.sleep(0.03)


def _is_ending(process: Process, deadline: float) -> bool:
    """A worker that a reload is ending fails in many ways, and is gone a moment later."""
    give_up = time.monotonic() + _ENDS_WITHIN
    while time.monotonic() < min(give_up, deadline):
        if process.is_gone():
            return True
        time.sleep(0.01)
    return False


def _connect(process: Process, deadline: float, settle: bool) -> Connection:
    checks.owner(process)
    folder = Folder(process.uid)
    connection = Connection.open(folder, process.pid)
    if settle and (connection is None or process.age() < _STARTS_WITHIN / 3):
        _wait_until_started(process, deadline)
    if connection:
        return connection

    from .. import inject

    inject.inspect(process)
    facts = checks.dev(process)
    folder.create()
    sweep(folder)
    stem = f"{folder.host}/{process.pid}-{process.started}"
    with inject.lock(folder, stem, deadline):
        connection = Connection.open(folder, process.pid)  # another client may have done it
        if connection is None:
            order = {"facts": facts, "started": process.started, "cwd": process.cwd}
            inject.start_server(process, folder, stem, order, deadline)
            connection = Connection.open(folder, process.pid)
    if connection is None:
        raise Failure(Kind.ATTACH, f"process {process.pid} closed its server at once. Try again.")
    return connection


def check_way_in(pid: int) -> None:
    """Raises Failure unless an attach to this process would work, if it had no server."""
    from .. import inject

    process, _ = find.one(str(pid), exact=True)
    checks.dev(process)
    with inject.way_in(process, Folder(process.uid)) as way:
        if way.fails_if_idle:
            raise Failure(Kind.ATTACH, way.fails_if_idle)


def _wait_until_started(process: Process, deadline: float) -> None:
    """A new worker has none of the app's names until its imports end and it first comes to rest."""
    give_up = min(deadline - 1, time.monotonic() + _STARTS_WITHIN / 2)
    quiet = 0
    while quiet < 3 and process.age() < _STARTS_WITHIN and time.monotonic() < give_up:
        quiet = 0 if process.is_running() else quiet + 1
        time.sleep(0.003)


def _watch_sources(connection: Connection, process: Process, deadline: float) -> Callable[[], bool]:
    """A test for whether a source file was just saved, so that a new worker is coming."""
    about = connection.ask(Status(role="exact", sources=True), deadline)
    if not isinstance(about, (About, Outcome)):
        connection.close()
        raise Failure(Kind.ATTACH, why_silent(process.pid))
    # A server that refuses this refuses the caller's own request too, which deals with it.
    paths = about.sources if isinstance(about, About) else ()
    born = time.time() - process.age()

    def saved(path: str) -> float:
        try:
            return os.stat(path).st_mtime
        except OSError:
            return 0.0

    def is_due() -> bool:
        now = time.time()
        return any(max(born, now - _RELOADER_NOTICES_WITHIN) < saved(path) <= now for path in paths)

    return is_due


def lost_session(connection: Connection, session: str, cwd: str) -> str:
    """A note, if this session was last used in an earlier process of the same app."""
    from . import auditlog

    for record in auditlog.recent(connection.folder, session):
        if record["folder"] == cwd and record["pid"] != connection.pid:
            if Process.is_alive(record["pid"], record["started"]):
                break
            return (
                f"the app has reloaded or restarted: the variables of session {session!r} went "
                f"with process {record['pid']}, and it starts empty in {connection.pid}."
            )
    return ""


def why_silent(pid: int) -> str:
    from ..inject import advice

    return advice.silence(pid)


def sweep(folder: Folder) -> None:
    """Remove the files of processes that are gone. They are named PID.sock and PID-START.*."""
    with folder:
        for name in os.listdir(folder.host):
            pid, _, started = name.partition(".")[0].partition("-")
            if pid.isdecimal() and (started.isdecimal() or not started):
                if not Process.is_alive(int(pid), int(started) if started else None):
                    unix.remove(f"{folder.host}/{name}")
    builds.prune(folder)


def detach(target: str, exact: bool, deadline: float) -> dict[int, list[str]]:
    """Stop the servers of the target and its workers. Gives, for each, where code still runs."""
    stopped = {}
    for process in find.family(target, exact):
        checks.owner(process)
        folder = Folder(process.uid)
        connection = Connection.open(folder, process.pid)
        if connection is None and process.holds_socket_in(folder.host):  # its file was deleted
            connection = _connect(process, deadline, settle=False)
        if connection is None:
            continue
        try:
            reply = connection.ask(Detach(), deadline)
            if isinstance(reply, Silent):
                raise Failure(
                    Kind.ATTACH, f"{why_silent(process.pid)} It will detach when it goes on."
                )
            if isinstance(reply, Outcome) and reply.error:
                raise Failure(reply.error, reply.message)
            connection.receive(deadline)  # it hangs up last of all
        finally:
            connection.close()
        stopped[process.pid] = list(reply.still_running) if isinstance(reply, Detached) else []
        sweep(folder)
    return stopped
