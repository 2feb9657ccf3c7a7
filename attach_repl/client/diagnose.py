"""Look without touching: the list of processes, and whether an attach would work."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import inject
from ..errors import Failure, Kind
from ..inject import advice
from ..server.shared import protocol
from ..server.shared.messages import About, Message, Outcome, Status
from ..state import Folder, invoking_uid
from ..target import checks, find, roles
from ..target.process import Process, Table
from . import upgrade
from .call import parse_pid
from .connection import Connection


def processes() -> list[dict[str, Any]]:
    """The user's Python processes, as `ls --json` shows them. Our own clients are left out."""
    found = find.pythons(Table())
    return [_entry(one) for one in found if one.program not in ("attach-repl", "attach_repl")]


def _entry(process: Process) -> dict[str, Any]:
    reason, refusal = checks.judge(process, checks.facts(process))
    inside = _ask_server(process, patience=0.3)
    if isinstance(inside, Outcome) and inside.error == Kind.REFUSED and not refusal:
        refusal, reason = inside.message, inside.evidence or inside.message
    supervisor = roles.supervisor(process)
    return {
        "pid": process.pid,
        "role": roles.role(process),
        "supervisor": supervisor and supervisor.pid,
        "python": process.python,
        "ports": sorted({port for _, port in process.listeners}),
        "folder": process.cwd,
        "command": process.command,
        "summary": find.describe(process),
        "attached": inside is not None,
        "dev": not refusal,
        "reason": reason,
    }


def _ask_server(process: Process, patience: float, explain: bool = False) -> Message | None:
    """Its server's reply to a question about itself. None if it has no server."""
    connection = Connection.open(Folder(process.uid), process.pid)
    if connection is None:
        return None
    try:
        reply = connection.ask(Status(role="exact"), time.monotonic() + patience)
        if explain and isinstance(reply, Outcome):
            return upgrade.explain(connection, reply) or reply
        return reply
    finally:
        connection.close()


class Finding(NamedTuple):
    check: str
    message: str
    kind: Kind | None = None  # of the failure that an attach would meet
    caveat: bool = False


def diagnose(target: str | None, exact: bool) -> Iterator[Finding]:
    if target is not None:
        parse_pid(target)
    check = "folder"
    try:
        folder = Folder(invoking_uid())
        folder.create()
        yield Finding(check, f"{folder.root} is private.")
        if target is None:
            yield from _machine()
            return
        check = "target"
        process, notes = find.one(target, exact)
        checks.owner(process)
        yield Finding(
            check, " ".join([*notes, f"Process {process.pid} is yours: {find.describe(process)}"])
        )
        yield from _process(process)
    except Failure as failure:
        yield Finding(check, failure.message, failure.kind)


def _machine() -> Iterator[Finding]:
    yield Finding("client", f"attach-repl {protocol.VERSION} on Python {sys.version.split()[0]}.")
    limit = advice.sandbox_limit() or advice.system_limit()
    yield Finding(
        "ptrace", limit or "Nothing on this machine limits it.", Kind.ATTACH if limit else None
    )
    if advice.can_wake():
        yield Finding("wake-up", "Idle processes, and Python 3.10 to 3.13, can be reached.")
    else:
        message = f"Not tested here: only a busy 3.14 or later can be reached. Else {advice.RUN}."
        yield Finding("wake-up", message, caveat=True)


def _process(process: Process) -> Iterator[Finding]:
    inside = _ask_server(process, patience=2, explain=True)
    if inside is not None:
        yield from _server(process, inside)
    else:
        try:
            yield from _way_in(process)
        except Failure as failure:
            yield Finding("access", failure.message, failure.kind)
    if process.cwd or process.environ:  # else the system hides the facts, as said above
        reason, refusal = checks.judge(process, checks.facts(process))
        yield Finding(
            "dev rule", refusal or f"Accepted: {reason}.", Kind.REFUSED if refusal else None
        )


def _server(process: Process, reply: Message) -> Iterator[Finding]:
    if isinstance(reply, About):
        yield Finding("server", f"Attached, and it answers: Python {reply.python}.")
        for fault in reply.faults:
            yield Finding("fault", f"Our own code failed in there, {fault}", caveat=True)
    elif not isinstance(reply, Outcome):
        yield Finding("server", advice.silence(process.pid), Kind.ATTACH)
    elif reply.server_version:
        try:
            upgrade.check(process.pid, reply)
            message = f"It has an idle server of {reply.server_version}, which a call will replace."
            yield Finding("server", message)
        except Failure as failure:
            yield Finding("server", failure.message, failure.kind)
    else:
        yield Finding("server", reply.message, reply.error)


def _way_in(process: Process) -> Iterator[Finding]:
    python = inject.inspect(process)
    yield Finding("version", f"CPython {python.version or process.python or '?'}.")
    folder = Folder(process.uid)
    folder.create()
    with inject.way_in(process, folder) as way:
        if way.fails_if_idle and not process.is_running():
            raise Failure(Kind.ATTACH, way.fails_if_idle)
        yield Finding("access", way.summary, caveat=bool(way.fails_if_idle))
