"""The one exception that the client raises for what a user must be told."""

from .server.shared.kinds import Kind

__all__ = ["Failure", "Kind"]


class Failure(Exception):
    """Something that the user is told in one message, with cause and fix."""

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
