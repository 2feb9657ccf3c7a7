"""Turn what stands before the cursor into a request for the server's `completion`."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterator
from itertools import zip_longest

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from ...server.shared.messages import Complete, Completions

_LOOK_BACK = 500
_NAME = r"[^\W\d]\w*"
_STEP = re.compile(rf"""\.({_NAME})|\[(-?\d+)\]|\["([^"\\]*)"\]|\['([^'\\]*)'\]""")
# Not after a dot: what a call returns cannot be known without making the call.
_OBJECT = rf"(?<![\w.])(?P<name>{_NAME})(?P<steps>(?:{_STEP.pattern})*)"
_WANTS = {
    "key": re.compile(rf"""{_OBJECT}\[["'](?P<prefix>[^"'\\]*)$"""),
    "attribute": re.compile(rf"{_OBJECT}\.(?P<prefix>\w*)$"),
}
_BARE = re.compile(rf"(?<![\w.])({_NAME})?$")
_MODULE = re.compile(r"\s*(?:from|import)\s+((?:\w+\.)*)(\w*)")
_MEMBER = re.compile(r"\s*from\s+([\w.]+)\s+import\s+\(?(?:\w+\s*,\s*)*(\w*)")


def request(line: str) -> Complete | None:
    """None if nothing can be completed at the end of `line`."""
    line = line[-_LOOK_BACK:]
    if found := _MODULE.fullmatch(line):
        return _question("module", [f".{part}" for part in found[1].split(".")[:-1]], found[2])
    if found := _MEMBER.fullmatch(line):
        return _question("attribute", [f"m{found[1]}"], found[2])
    for want, pattern in _WANTS.items():
        if found := pattern.search(line):
            steps = [
                mark + text
                for step in _STEP.finditer(found["steps"])
                for mark, text in zip(".iss", step.groups(), strict=True)
                if text is not None
            ]
            return _question(want, [f"n{found['name']}", *steps], found["prefix"])
    found = _BARE.search(line)
    return _question("name", [], found[0]) if found else None


def _question(want: str, path: list[str], prefix: str) -> Complete:
    return Complete(want=want, path=tuple(path), prefix=prefix)


class LiveCompleter(Completer):
    def __init__(self, ask: Callable[[Complete], Completions]) -> None:
        self._ask = ask

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        question = request(document.current_line_before_cursor)
        if question is None:
            return
        reply, prefix = self._ask(question), question.prefix
        found = dict(zip_longest(reply.names, reply.kinds, fillvalue=""))
        if question.want == "name":
            found |= {word: "keyword" for word in keyword.kwlist if word.startswith(prefix)}
        for name in sorted(found, key=str.lower):
            text = name
            if question.want == "key":
                quote = document.text_before_cursor[-len(prefix) - 1]
                text = name.replace("\\", "\\\\").replace(quote, f"\\{quote}")
                text += "" if document.current_char == quote else f"{quote}]"
            yield Completion(text, -len(prefix), display=name, display_meta=found[name])
