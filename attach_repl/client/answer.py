"""The outcome of one evaluation, whatever happened."""

from __future__ import annotations

from ..errors import EXIT_CODES, Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..server.shared.protocol import Fields


class Answer:
    def __init__(self) -> None:
        self.pid: int | None = None
        self.stdout: list[str] = []
        self.stderr: list[str] = []
        self.notes: list[str] = []
        self.done: Fields = {}  # the fields of the protocol's `done` message

    def add(self, op: str, text: str) -> None:
        {"stdout": self.stdout, "stderr": self.stderr, "note": self.notes}[op].append(text)

    def fail(self, failure: Failure) -> Answer:
        self.done.update(error=failure.kind, message=failure.message)
        return self

    @property
    def kind(self) -> str:
        """The kind of failure; empty if there was none."""
        return self.done.get("error", "")

    @property
    def headline(self) -> str:
        """The exception's type, if there was one, and the message."""
        return ": ".join(filter(None, (self.done.get("error_type"), self.done.get("message"))))

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.kind, 1)

    def to_json(self) -> str:
        from ..server.shared.jsontext import dumps

        done = self.done
        error = {
            "kind": self.kind,
            "type": done.get("error_type") or None,
            "message": done.get("message", ""),
            "traceback": done.get("traceback") or None,
            "still_running": "still_running" in done,
        }
        document = {
            "ok": not self.kind,
            "pid": self.pid,
            "repr": done.get("repr"),
            "type": done.get("type"),
            "stdout": "".join(self.stdout),
            "stderr": "".join(self.stderr),
            "truncated": "truncated" in done,
            "notes": self.notes,
            "elapsed_ms": float(done.get("elapsed_ms", 0)),
            "error": error if self.kind else None,
        }
        value = f', "value": {done["value"]}' if "value" in done else ""  # JSON already
        return f"{dumps(document)[:-1]}{value}}}"
