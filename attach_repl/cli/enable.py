"""`attach-repl enable [TARGET]`."""

from __future__ import annotations

from ..client import enabling
from .arguments import Arguments
from .terminal import output


def run(arguments: Arguments) -> int:
    environment = enabling.environment_of(arguments.words[0] if arguments.words else ".")
    changed = enabling.enable(environment)
    if arguments.json:
        place = {"environment": environment.prefix, "hook": environment.hook}
        output.write_json({"ok": True, **place, "changed": changed, "error": None})
    elif changed:
        output.note(
            f"enabled in {environment.prefix}. If the app is running, restart it once. From then "
            "on, start it as ever: calls need no ptrace or sudo."
        )
    else:
        output.note(f"already enabled in {environment.prefix}.")
    return 0
