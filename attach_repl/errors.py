"""The kinds of failure, as `--json` names them, and their exit codes."""

EXIT_CODES = {
    "": 0,
    "exception": 1,
    "usage": 2,
    "refused": 3,
    "attach": 4,
    "lost": 5,
    "timeout": 124,
    "interrupted": 130,
}


class Failure(Exception):
    """Something that the user is told in one message, with cause and fix."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
