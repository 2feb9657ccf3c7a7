"""Where a process is while it can run none of our code. py-spy reads that from its memory."""

from __future__ import annotations

import os
import sys

from ..server.shared.text import escaped

_SECONDS = 5
_FRAMES = 3


def _py_spy() -> str | None:
    """The extra installs it beside our own command, in a folder that may not be on PATH."""
    import shutil

    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    return shutil.which("py-spy", path=os.pathsep.join(filter(os.path.isabs, folders)))


def _holder_of_the_gil(program: str, pid: int) -> str:
    """Empty if it cannot tell, as with a Python that is newer than it."""
    import json
    import subprocess

    command = [program, "dump", "--pid", str(pid), "--nonblocking", "--json"]  # which only reads
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
        holder = next(thread for thread in json.loads(done.stdout) if thread["owns_gil"])
        return ", called from ".join(
            f"{frame['short_filename']}:{frame['line']} in {frame['name']}"
            for frame in holder["frames"][:_FRAMES]
        )
    except (OSError, subprocess.TimeoutExpired, ValueError, LookupError, StopIteration):
        return ""


def where(pid: int) -> str:
    """A sentence with the place, or with the command that shows it."""
    command = f"`py-spy dump --pid {pid}`"
    if (program := _py_spy()) is None:
        return f"{command} shows where; with the extra attach-repl[spy], so does this message."
    if place := _holder_of_the_gil(program, pid):
        return f"py-spy sees it at {escaped(place)}."
    return f"py-spy could not show where: {command} says why."
