"""What the client tells a user: the one exception for failures, and a note that is special."""

from .server.shared.kinds import Kind

__all__ = ["OUT_OF_THE_SANDBOX", "Failure", "Followed", "Kind"]

OUT_OF_THE_SANDBOX = (
    "Run the command outside the sandbox, or use an MCP server that is started outside it "
    "(`attach-repl init --mcp` sets one up)."
)


class Followed(str):
    """The note that a supervisor's PID led to its worker."""


class Failure(Exception):
    """Something that the user is told in one message, with cause and fix."""

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
