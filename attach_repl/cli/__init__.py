"""The command line. Each command is a module with a `run`, imported only when it is called."""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_BROKEN_PIPE = 141
_COLLECT_AFTER = 100_000  # new objects: more than a call makes, so only a prompt or MCP collects


def main() -> NoReturn:
    if os.name != "posix":
        print("attach-repl: Windows is not supported; use it and the app in WSL.", file=sys.stderr)
        sys.exit(4)
    if "SUDO_UID" in os.environ and os.geteuid() == 0:
        sys.dont_write_bytecode = True  # no file of root's in the user's installation
    gc.set_threshold(_COLLECT_AFTER)
    try:
        status = _run(sys.argv[1:])
    except BrokenPipeError:  # as after `| head`
        status = _BROKEN_PIPE
    except KeyboardInterrupt:
        status = 130
    # All is written unbuffered, and the interpreter's own shutdown would add a tenth to a call.
    os._exit(status)


def _run(words: list[str]) -> int:
    from ..client.answer import Answer
    from ..client.call import UnknownTarget
    from ..errors import Failure
    from . import arguments
    from .terminal import output

    as_json = "--json" in (words[: words.index("--")] if "--" in words else words)
    try:
        parsed = arguments.parse(words)
        as_json = parsed.json
        command = __import__(parsed.command, globals(), None, ["run"], 1)
        return int(command.run(parsed))
    except Failure as failure:
        if isinstance(failure, UnknownTarget):
            failure.message += " See --help."
        return output.Printer(as_json).finish(Answer().fail(failure))
