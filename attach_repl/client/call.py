"""Connect, send a request, stream the reply. Every front end goes through here.

The warm path ends here: `attach`, and with it psutil and the injector, is imported only when no
socket answers for the PID, or the target has to be looked for.

The server acknowledges code before it runs it. Until then a request may be sent again, to a new
worker for example; after that, never.
"""

from __future__ import annotations

import os
import time

from ..errors import Failure
from ..server.shared import protocol
from ..state import Folder, invoking_uid
from .answer import Answer
from .connection import Connection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..server.shared.protocol import Fields

    Stream = Callable[[str, str], None]  # "stdout", "stderr" or "note", and the text

TIMEOUT = 30.0
ATTACH_TIMEOUT = 10.0
MAX_OUTPUT = 16000
_STOP_WAIT = 2.5  # the server gives up on a stop after 1.5 s
_FOREVER = float("inf")


def parse_pid(target: str) -> int | None:
    """The PID that `target` is; None for a port or a folder. Raises Failure for anything else."""
    if "/" in target or target in (".", ".."):
        return None
    digits = target.removeprefix(":").removeprefix("-")
    if not (digits.isascii() and digits.isdigit()):
        hint = f" For the folder, write ./{target}." if os.path.isdir(target) else ""
        raise Failure("usage", f"{target!r} is no command, PID, :PORT or folder.{hint} See --help.")
    what, most = ("port", 65535) if target[0] == ":" else ("PID", 2**31 - 1)
    if "-" in target or len(digits) > 10 or not 0 < int(digits) <= most:
        raise Failure("usage", f"{target[:40]} is no {what}: it must be from 1 to {most}.")
    return int(digits) if what == "PID" else None


class Client:
    """Calls to one target, one at a time. It connects when needed, and again after a reload.

    With `keep` and no `session`, variables last as long as the connection.
    """

    def __init__(
        self,
        target: str,
        session: str = "",
        exact: bool = False,
        attach_timeout: float = ATTACH_TIMEOUT,
        keep: bool = False,
    ) -> None:
        self.target = target
        self.pid = parse_pid(target)  # of the process last reached
        if len(session) > protocol.MAX_SESSION_NAME or not session.isprintable():
            limit = protocol.MAX_SESSION_NAME
            raise Failure("usage", f"a session's name is up to {limit} printable characters.")
        self.on_attaching: Callable[[bool], None] = lambda begins: None  # for a sign of life
        self._given_pid = self.pid
        self._session = session
        self._exact = exact
        self._attach_timeout = attach_timeout or _FOREVER
        self._keep = keep
        self._connection: Connection | None = None
        self._role = "exact" if exact else ""
        self._sources: Callable[[], bool] | None = None  # is a reload due?
        self._interrupted = False
        self._cwd = ""

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def interrupt(self) -> None:
        """Stop the evaluation that another thread is waiting for."""
        self._interrupted = True
        if connection := self._connection:
            connection.stop()

    def request(self, op: str, fields: Fields, stream: Stream | None = None) -> Fields:
        """An op other than `eval`. Raises Failure."""
        self._interrupted = False
        _, reply = self._deliver(op, fields, stream or (lambda *_: None), _FOREVER)
        if "error" in reply:
            raise Failure(reply["error"], reply["message"])
        return reply

    def evaluate(
        self,
        code: str,
        timeout: float = TIMEOUT,
        max_output: int = MAX_OUTPUT,
        main_thread: bool = False,
        value: bool = False,
        stream: Stream | None = None,
        aside: bool = False,
    ) -> Answer:
        """Every failure is in the answer. So are output and notes, unless `stream` takes them.

        `value` asks for the result as JSON too. `aside` leaves the session's `_` alone.
        """
        answer = Answer()
        stream = stream or answer.add
        self._interrupted = False
        fields = {"code": code, "timeout": str(timeout), "max_output": str(max_output)}
        options = {"main_thread": main_thread, "value": value, "keep": self._keep, "aside": aside}
        fields.update({name: "1" for name, wanted in options.items() if wanted})
        try:
            _check(code, timeout, max_output)
            op, answer.done = self._deliver("eval", fields, stream, timeout or _FOREVER)
            if op == "accepted":
                if answer.done and self.pid != self._given_pid:
                    self._note_lost_session(stream)
                answer.done = self._follow(timeout or _FOREVER, stream)
        except Failure as failure:
            answer.fail(failure)
        except KeyboardInterrupt:
            self.close()
            answer.fail(Failure("interrupted", "interrupted."))
        except BaseException:
            self.close()
            raise
        answer.pid = self.pid
        return answer

    def _deliver(
        self, op: str, fields: Fields, stream: Stream, timeout: float
    ) -> tuple[str, Fields]:
        """Get a request to the right process. Returns its first reply."""
        deadline = time.monotonic() + self._attach_timeout
        fields = {**fields, "version": protocol.VERSION, "session": self._session}
        if self._sources and self._sources():
            self.close()
        # Under sudo, whose folder to look in depends on whose process it is.
        if not self._connection and self._given_pid and invoking_uid() == os.geteuid():
            self._role = "exact" if self._exact else ""
            self._connection = Connection.open(Folder(os.geteuid()), self._given_pid)
        while True:
            connection = self._connection or self._attach(deadline, stream)
            if self._interrupted:
                raise Failure("interrupted", "interrupted; no code ran.")
            patience = min(
                max(deadline, time.monotonic() + 1), time.monotonic() + timeout + _STOP_WAIT
            )
            connection.send(op, {**fields, "role": self._role}, patience)
            reply, content = connection.receive(patience)
            if reply == "silent":
                connection.withdraw()
                reply, content = connection.receive(0)
                self.close()
                from .reach import why_silent

                if reply == "accepted":  # in the last instant
                    raise Failure(
                        "timeout", f"{why_silent(connection.pid)} The code may have begun."
                    )
                raise Failure("attach", f"{why_silent(connection.pid)} No code ran.")
            if reply in ("accepted", "done"):
                return reply, content
            self.close()
            if reply == "redirect" and self._role == "worker":
                time.sleep(0.05)  # a reloader whose worker is down
            if time.monotonic() > deadline:
                why = "is a reloader with no worker" if reply == "redirect" else "keeps hanging up"
                raise Failure("attach", f"process {connection.pid} {why}. See the app's log.")

    def _attach(self, deadline: float, stream: Stream) -> Connection:
        from . import reach

        def check() -> None:
            if self._interrupted:
                raise KeyboardInterrupt

        self.on_attaching(True)
        try:
            reached = reach.reach(self.target, self._exact, deadline, check)
        finally:
            self.on_attaching(False)
        self._connection, self._sources = reached.connection, reached.reload_is_due
        self._role = "exact" if self._exact else "worker"
        if reached.connection.pid != self.pid:
            for note in reached.notes:
                stream("note", note)
        self.pid = reached.connection.pid
        self._cwd = reached.cwd
        return reached.connection

    def _note_lost_session(self, stream: Stream) -> None:
        from . import reach

        assert self._connection
        if note := reach.lost_session(self._connection, self._session, self._cwd):
            stream("note", note)

    def _follow(self, timeout: float, stream: Stream) -> Fields:
        """Stream an accepted evaluation to its end."""
        connection = self._connection
        assert connection
        deadline = time.monotonic() + timeout + _STOP_WAIT
        stopping = False
        while True:
            try:
                if self._interrupted and not stopping:
                    stopping, deadline = True, min(deadline, time.monotonic() + _STOP_WAIT)
                    connection.stop()
                op, fields = connection.receive(min(deadline, time.monotonic() + 1))
                if op in ("stdout", "stderr", "note"):
                    stream(op, fields["text"])
                elif op == "wake_main":
                    from ..inject import wake_main_thread

                    wake_main_thread(connection.pid)
            except KeyboardInterrupt:
                if self._interrupted:
                    raise
                self._interrupted = True
                continue
            if op == "done":
                return fields
            if op == "closed":
                self.close()
                raise Failure(
                    "lost",
                    f"process {connection.pid} went away (it exited or reloaded) after the code "
                    "was sent. The code may have run, so it was not sent again.",
                )
            if op == "silent" and time.monotonic() >= deadline:
                from .reach import why_silent

                self.close()
                kind = "interrupted" if stopping else "timeout"
                message = f"the evaluation could not be stopped: {why_silent(connection.pid)}"
                return {"error": kind, "message": message, "still_running": "1"}


def _check(code: str, timeout: float, max_output: int) -> None:
    if not code.strip():
        raise Failure("usage", "the code is empty.")
    if len(code) > protocol.MAX_CODE or len(protocol.printable(code).encode()) > protocol.MAX_CODE:
        raise Failure("usage", protocol.CODE_TOO_LONG)
    if not (timeout >= 0 and max_output >= 0):
        raise Failure("usage", "the timeout and the output cap must not be negative.")
