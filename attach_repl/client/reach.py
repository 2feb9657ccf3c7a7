"""The cold path: find the process, check that we may, get its server running, and connect."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ..errors import Failure, Kind
from ..server.shared.messages import Detach, Detached, Outcome
from ..state import Folder
from ..target import checks, find, roles, runners
from ..target.process import Process, Table
from . import reloading
from .connection import Connection, Silent
from .sweeping import sweep

_ENDS_WITHIN = 1.0


class Reached:
    may_supervise = False  # it has no worker now, but a later call must look again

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
            if supervisor and (note := _let_start(process, deadline)):
                notes.append(note)
            connection = _connect(process, deadline)
            reached = Reached(connection, process, notes)
            reached.may_supervise = runners.is_rq(process)
            if not (supervisor and roles.reloads(supervisor)):
                return reached
            sources = reloading.Sources(connection, process, deadline)
            reached.reload_is_due = sources.reload_is_due
            if not sources.reload_is_due() or time.monotonic() > deadline:
                notes.extend(filter(None, [sources.note()]))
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


def _let_start(worker: Process, deadline: float) -> str:
    """Wait for a worker that may be starting. Returns a note if it may be starting still."""
    is_attached = os.path.exists(Folder(worker.uid).socket(worker.pid))
    if runners.is_rq_job(worker) or (is_attached and worker.age() > reloading.STARTS_WITHIN / 3):
        return ""
    return reloading.wait_until_started(worker, deadline)


def _connect(process: Process, deadline: float) -> Connection:
    checks.owner(process)
    folder = Folder(process.uid)
    if connection := Connection.open(folder, process.pid):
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


def wake_main_thread(pid: int) -> None:
    from .. import inject

    if process := Table().get(pid):
        inject.wake_main_thread(process)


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


def detach(target: str, exact: bool, deadline: float) -> dict[int, list[str]]:
    """Stop the servers of the target and its workers. Gives, for each, where code still runs."""
    stopped = {}
    for process in find.family(target, exact):
        checks.owner(process)
        folder = Folder(process.uid)
        connection = Connection.open(folder, process.pid)
        if connection is None and process.holds_socket_in(folder.host):  # its file was deleted
            connection = _connect(process, deadline)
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
