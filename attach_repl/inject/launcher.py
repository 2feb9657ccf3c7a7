"""`attach-repl run`: become the app, with the server preloaded in each of its Python processes."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from .. import builds
from ..errors import Failure, Kind
from ..state import Folder
from . import files


def preloading(environ: dict[str, str], folder: Folder, facts: object) -> dict[str, str]:
    config = files.server_config(folder, "preload")
    config.update(sockets=os.fsencode(folder.host), facts=facts)
    startup = f"{builds.install(folder)}/startup"
    others = [part for part in environ.get("PYTHONPATH", "").split(os.pathsep) if part != startup]
    path = os.pathsep.join([startup, *others] if any(others) else [startup])
    if sys.platform == "darwin":
        # Objective-C aborts a forked child if its parent has ever had a second thread, which ours
        # would be in a prefork master. Ours never uses Objective-C, so the check guards nothing.
        environ = {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES", **environ}
    return {**environ, "PYTHONPATH": path, "ATTACH_REPL_RUN": ascii(config)}


def become(command: list[str], environ: dict[str, str]) -> NoReturn:
    """An exec keeps the PID, and makes the app's signals and exit status its own."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignored them for its own sake
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environ)
    except OSError as error:
        raise Failure(Kind.USAGE, f"cannot run {command[0]}: {error.strerror}.") from None
