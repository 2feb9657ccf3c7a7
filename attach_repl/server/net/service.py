"""What the server does for each request. Everything here runs on the listener's thread."""

from __future__ import annotations

import posix
import sys
import time

from .. import adapters
from ..evaluate import names
from ..evaluate.evaluation import Evaluation
from ..evaluate.session import Session
from ..inspect import app
from ..runtime import changes, threads
from ..shared import audit, commands, protocol
from .guard import Guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .peer import Peer

_MAX_UNREAD = 1 << 20


class Service:
    def __init__(self, order: dict[str, Any]) -> None:
        self.guard = Guard(order["facts"])
        self.is_worker = False  # a client has found that this process is no supervisor
        self.detaching: list[Peer] = []
        self._program = commands.program(order["facts"]["commands"][-1])[0]
        self._process = audit.process(order["started"], self._program, order["cwd"])
        self._named: dict[str, Session] = {}
        self._sessions: list[Session] = []
        self._running: list[tuple[Evaluation, Session]] = []

    def handle(self, peer: Peer, op: str, fields: protocol.Fields) -> None:
        if len(peer.outbox) > _MAX_UNREAD:
            raise protocol.ProtocolError("the client does not read its replies")
        if op == "detach":
            self.detaching.append(peer)
        elif op == "stop":
            if peer.evaluation:
                peer.evaluation.stopper.request("interrupted")
        elif fields.get("version") != protocol.VERSION:
            peer.fail(
                "attach",
                f"the process has the server of attach-repl {protocol.VERSION}, and this is "
                f"{fields.get('version')}. Run `attach-repl detach --exact {posix.getpid()}`, "
                "then try again.",
            )
        elif refusal := self.guard.refusal():
            peer.fail("refused", refusal)
        elif not self._holds_the_app(fields.get("role", "")):
            peer.send("redirect", {})
        elif op == "status":
            peer.send("done", self._status(fields))
        elif op == "complete":
            from ..evaluate import completion

            session = self._named.get(fields["session"]) or peer.session
            scope = session.namespace if session else names.namespace()
            peer.send("done", completion.complete(scope, fields))
        elif op == "eval":
            self._evaluate(peer, fields)
        else:
            raise protocol.ProtocolError(f"no such op: {op[:40]}")

    def _holds_the_app(self, role: str) -> bool:
        """False sends the client to look for a worker. It is back with a role if none is."""
        if role == "worker":
            self.is_worker = not app.is_reloader()
        return self.is_worker or role == "exact"

    def _status(self, fields: protocol.Fields) -> protocol.Fields:
        if fields.get("sources"):
            return {"sources": "\0".join(app.source_files())}
        return {
            "python": sys.version.split()[0] + "t" * ("t" in sys.abiflags),
            "program": self._program,
            "frameworks": ", ".join(adapters.collect("describe")),
            "sessions": "\0".join(self._named),
        }

    def _evaluate(self, peer: Peer, fields: protocol.Fields) -> None:
        name = fields.get("session", "")
        if peer.evaluation and not peer.evaluation.finished:
            raise protocol.ProtocolError("one evaluation at a time on a connection")
        if (
            len(name) > protocol.MAX_SESSION_NAME
            or len(fields["code"].encode()) > protocol.MAX_CODE
        ):
            raise protocol.ProtocolError("the code or the session's name is past its limit")
        if name and name not in self._named and len(self._named) >= protocol.MAX_SESSIONS:
            peer.fail(
                "usage",
                f"the process has {protocol.MAX_SESSIONS} named sessions, the limit. Use one of "
                "them, or end them all with `attach-repl detach`.",
            )
            return
        evaluation = Evaluation(peer, fields, f"{posix.getpid()}-{time.time_ns():x}")
        news = {"new_session": "1"} if name and name not in self._named else {}
        try:
            session = self._session(peer, name, lasting=bool(fields.get("keep")))
        except RuntimeError as error:
            peer.fail("attach", f"the process cannot start a thread ({error}). Raise its limit.")
            return
        try:
            audit.begin(peer.folder, evaluation.id, self._process, name, peer.pid, evaluation.code)
        except OSError as error:
            peer.fail(
                "attach",
                f"the code did not run, because the audit log cannot be written: {error}. "
                "Free some disk space or descriptors, or move the folder with ATTACH_REPL_DIR.",
            )
            return
        # A client that gives up first shuts its reading side, so this send fails and nothing runs.
        if not peer.send("accepted", news):
            evaluation.stopper.request("interrupted")
        peer.evaluation = evaluation
        self._running.append((evaluation, session))
        session.submit(evaluation)

    def _session(self, peer: Peer, name: str, lasting: bool) -> Session:
        session = self._named.get(name) if name else peer.session
        if session is None:
            session = Session(lasting or bool(name))
            self._sessions = [other for other in self._sessions if other.is_alive()] + [session]
            if name:
                self._named[name] = session
            else:
                peer.session = session
        session.ensure_thread()
        return session

    def tick(self, now: float) -> list[float]:
        """Stop what is overdue. Returns the times at which to look again."""
        times = []
        for entry in self._running[:]:
            evaluation, session = entry
            if evaluation.finished:
                self._running.remove(entry)
            elif session.supervise(evaluation, now) and evaluation.next_look is not None:
                times.append(evaluation.next_look)
        if self._running and threads.correct_threading():
            times.append(now + 0.05)
        return times

    def hand_over(self) -> None:
        """Just before the listener sleeps, so that the sessions' threads find the GIL free."""
        for _, session in self._running:
            session.ring()

    def hang_up(self, peer: Peer) -> None:
        if peer.evaluation and not peer.evaluation.finished:
            peer.evaluation.stopper.request("interrupted")
        if peer.session:
            peer.session.end()
        peer.session = peer.evaluation = None

    def stop_all(self) -> None:
        for evaluation, _ in self._running:
            evaluation.stopper.request("interrupted")
        for session in self._sessions:
            session.end()

    def is_busy(self) -> bool:
        return any(session.is_alive() for session in self._sessions)

    def finish_detach(self) -> None:
        changes.undo_all()
        stuck = [place for session in self._sessions for place in session.stuck()]
        for peer in self.detaching:
            peer.send("done", {"still_running": "\0".join(stuck)})
