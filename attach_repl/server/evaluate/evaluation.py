"""One piece of code, from its request to its one `done` reply.

The session's thread runs it. The listener supervises it, and answers in its place if it has not
begun when it is stopped, or will not end.
"""

from __future__ import annotations

import _thread
import time

from .. import adapters
from ..inspect import render, source
from ..runtime import stopping, threads
from ..shared import audit, jsontext
from . import capture, names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..net.peer import Peer
    from ..shared.protocol import Fields
    from .session import Workspace

_NOTHING = object()


class Evaluation:
    def __init__(self, peer: Peer, request: Fields, identity: str) -> None:
        self.id = identity
        self.code = request["code"]
        self.peer = peer
        self.stopper = stopping.Stopper()
        self.finished = False
        self.abandoned = False
        self.doing = "the evaluation"  # completes "... timed out"
        self._request = request
        self._began = time.monotonic()
        self._timeout = float(request.get("timeout", 0))
        cap = int(request.get("max_output", 0))
        if not (self._timeout >= 0 and cap >= 0):
            raise ValueError("timeout and max_output must not be negative")
        self.next_look = self._began + self._timeout if self._timeout else None
        self._filename = source.new_filename()
        self._output = capture.Output(peer, self.stopper, cap, self._filename)
        self._start = _thread.allocate_lock()  # whoever takes these first may start, or answer
        self._answer = _thread.allocate_lock()

    def note(self, text: str) -> None:
        if not self.finished:
            self.stopper.shielded(self.peer.send, "note", {"text": text})

    def run(
        self, namespace: dict[str, Any] | None, workspace: Workspace, tidy: Callable[[], None]
    ) -> Fields | None:
        """The reply to `finish` with; None if it was stopped before it began.

        With no namespace it has a new one, which is freed while its finalizers print to the client.
        """
        if self.stopper.reason or not self._start.acquire(False):
            return None
        reply: Fields = {}
        try:
            with self._output:
                try:
                    reply = self._evaluate(namespace or names.namespace(), workspace)
                finally:
                    tidy()
        except BaseException as error:  # a fault of ours, or no memory: the client still hears
            reply = {"error": "exception", "error_type": type(error).__name__}
            reply["message"] = "attach-repl could not finish the answer"
        return reply

    def _evaluate(self, namespace: dict[str, Any], workspace: Workspace) -> Fields:
        known = set(namespace)
        try:
            with adapters.entered(workspace):
                value = self._execute(namespace, workspace)
                return {} if value is _NOTHING else self._describe(value, namespace)
        except BaseException as error:
            return self._describe_error(error)
        finally:
            source.release(self._filename, namespace)
            if len(namespace) > len(known):
                for note in names.shadowed(namespace, known):
                    self.note(note)

    def _execute(self, namespace: dict[str, Any], workspace: Workspace) -> object:
        program = source.Program(self.code, self._filename, namespace)
        if program.is_async:
            from ..handoff import eventloop

            if self._request.get("main_thread"):
                self.note("code that awaits runs on the event loop, wherever that is.")
            value = eventloop.run(self, workspace, program.run_async)
        elif self._request.get("main_thread"):
            from ..handoff import mainthread

            value = mainthread.run(self, program.run)
        else:
            value = self.stopper.call(program.run)
        return value if program.has_value else _NOTHING

    def _describe(self, value: object, namespace: dict[str, Any]) -> Fields:
        reply = {"type": render.type_name(type(value))}
        if reply["type"] == "coroutine":  # kept as `_`, it would warn in the app's log one day
            self.note("the value is a coroutine, and has not run. Put `await` before the call.")
        elif value is not None and not self._request.get("aside"):
            namespace["__builtins__"]["_"] = value
        self.doing = f"the code ran, but the repr of its {reply['type']} value"
        room = self._output.room if value is not None else len("None")
        reply["repr"], cut = self.stopper.call(render.pretty, value, room)
        if cut:
            reply["truncated"] = "1"
        if self._request.get("value"):
            try:
                reply["value"] = self.stopper.call(jsontext.dumps, value, room)
            except (jsontext.NotJson, RecursionError):
                pass
        return reply

    def _describe_error(self, error: BaseException) -> Fields:
        from ..inspect import tracebacks

        stopped = bool(self.stopper.reason)
        self.doing = self.doing if stopped else "printing the exception"
        reply = tracebacks.describe(error, self._output.room, self.stopper)
        return {**reply, **self._stop_reply()} if stopped else {**reply, "error": "exception"}

    def _stop_reply(self) -> Fields:
        if self.stopper.forced:
            self.note("it was interrupted inside the app's code, so an app lock may be left held.")
        how = "was interrupted"
        if self.stopper.reason == "timeout":
            how = f"timed out after {self._timeout:g} s (--timeout changes that)"
        return {"error": self.stopper.reason, "error_type": "", "message": f"{self.doing} {how}."}

    def supervise(self, now: float) -> bool:
        """On the listener's thread. False if it had to answer in the evaluation's place."""
        stopper = self.stopper
        if self._timeout and now >= self._began + self._timeout:
            stopper.request("timeout")
        if not stopper.reason:
            return True
        if self._start.acquire(False):
            self.doing = "no code ran: the wait for the session's earlier evaluation"
            self.finish(self._stop_reply())
            return False
        if now - stopper.since < stopping.GIVE_UP:
            stopper.fire(now)
            self.next_look = now + 0.002
            return True
        self.abandoned = True
        stopper.give_up()
        reply = self._stop_reply()
        place = threads.where(stopper.thread)
        reply["message"] += f" It could not be stopped, and still runs{place and ' at '}{place}."
        self.finish({**reply, "still_running": "1"})
        return False

    def finish(self, reply: Fields) -> None:
        if not self._answer.acquire(False):
            return
        output = self._output
        size = sum(len(reply.get(part, "")) for part in ("repr", "message", "traceback"))
        unshown = reply.get("type") == "NoneType" and "value" not in reply  # as `=> None` is
        output.close(0 if unshown else size)
        if output.dropped:
            self.note(
                f"{output.dropped:,} printed characters were cut (--max-output sets the cap)."
            )
            reply["truncated"] = "1"
        elif "truncated" in reply:
            self.note("the answer was cut (--max-output sets the cap).")
        elapsed = reply["elapsed_ms"] = f"{(time.monotonic() - self._began) * 1000:.3f}"
        try:
            outcome = reply.get("error", "ok")
            audit.end(self.peer.folder, self.id, outcome, reply.get("error_type", ""), elapsed)
        except OSError as error:
            self.note(f"the outcome could not be written to the audit log: {error}")
        self.finished = True
        self.peer.send("done", reply)
