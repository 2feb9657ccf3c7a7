"""`attach-repl disable [TARGET]`."""

from __future__ import annotations

from ..client import enabling
from .arguments import Arguments
from .terminal import output


def run(arguments: Arguments) -> int:
    environment = enabling.environment_of(arguments.words[0] if arguments.words else ".")
    changed = enabling.disable(environment)
    if arguments.json:
        place = {"environment": environment.prefix, "hook": environment.hook}
        output.write_json({"ok": True, **place, "changed": changed, "error": None})
    elif changed:
        output.note(
            f"disabled in {environment.prefix}. An app that is running keeps the hook until it "
            "restarts, and its server until `attach-repl detach`."
        )
    else:
        output.note(f"{environment.prefix} had no hook.")
    return 0
