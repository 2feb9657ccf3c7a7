"""The one exception that the client raises for what a user must be told."""

from .server.shared.kinds import Kind

__all__ = ["OUT_OF_THE_SANDBOX", "Failure", "Kind"]

OUT_OF_THE_SANDBOX = (
    "Run the command outside the sandbox, or use an MCP server that is started outside it "
    "(`attach-repl init --mcp` sets one up)."
)


class Failure(Exception):
    """Something that the user is told in one message, with cause and fix."""

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
