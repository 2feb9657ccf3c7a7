"""The text of files and of evaluated code, for tracebacks and probes."""

from __future__ import annotations

import itertools

from ..runtime import threads
from ..shared import unix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEPT = 200  # texts that define functions, in each session
_numbers = itertools.count(1)


def new_filename() -> str:
    return f"{threads.EVALUATED}{next(_numbers)}>"


def keep(filename: str, text: str, defines_code: bool, namespace: dict[str, Any]) -> None:
    namespace["__builtins__"].sources[filename] = text, defines_code


def release(filename: str, namespace: dict[str, Any]) -> None:
    """Forget a text that no later traceback can pass through, and the oldest of the others."""
    sources = getattr(namespace.get("__builtins__"), "sources", {})
    if not sources.get(filename, ("", True))[1]:
        del sources[filename]
    if len(sources) > _KEPT:
        del sources[next(iter(sources))]


def lines(filename: str, builtins: object) -> list[str]:
    """The text of a file, or of evaluated code, given the builtins of a frame or function of it."""
    if filename.startswith(threads.EVALUATED):
        text: str = getattr(builtins, "sources", {}).get(filename, ("",))[0]
    else:
        text = unix.read(filename, 4 << 20).decode("utf-8", "replace")
    return text.split("\n")


class Files(dict[str, list[str]]):
    """Reads each file once, for as long as one answer takes."""

    def lines(self, filename: str, builtins: object = None) -> list[str]:
        if filename not in self:
            self[filename] = lines(filename, builtins)
        return self[filename]

    def line(self, filename: str, number: int, builtins: object) -> str:
        """Without its indent; empty if there is no such line."""
        return "".join(self.lines(filename, builtins)[number - 1 : number]).strip()
