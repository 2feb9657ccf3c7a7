"""`attach-repl detach TARGET`."""

from __future__ import annotations

import time

from ..client import reach
from ..client.call import parse_pid
from .arguments import Arguments
from .terminal import output


def run(arguments: Arguments) -> int:
    (target,) = arguments.words
    parse_pid(target)
    deadline = time.monotonic() + (arguments.attach_timeout or float("inf"))
    stopped = reach.detach(target, arguments.exact, deadline)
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
