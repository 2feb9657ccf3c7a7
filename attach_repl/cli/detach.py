"""`attach-repl detach TARGET`."""

from __future__ import annotations

import time

from .. import attach
from ..client import parse_pid
from . import output
from .arguments import Arguments


def run(arguments: Arguments) -> int:
    (target,) = arguments.words
    parse_pid(target)
    deadline = time.monotonic() + (arguments.attach_timeout or float("inf"))
    stopped = attach.detach(target, arguments.exact, deadline)
    notes = [
        f"in process {pid}, an evaluation that could not be stopped still runs at {place}."
        for pid, places in stopped.items()
        for place in places
    ]
    if arguments.json:
        output.write_json({"ok": True, "detached": list(stopped), "notes": notes, "error": None})
        return 0
    for pid in stopped:
        output.note(f"detached from process {pid}.")
    for note in notes if stopped else [f"{target} was not attached."]:
        output.note(note)
    return 0
