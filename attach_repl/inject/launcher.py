"""`attach-repl run`: become the app, with the server preloaded in each of its Python processes."""

from __future__ import annotations

import os
import signal
from typing import NoReturn

from ..errors import Failure
from ..state import Folder
from . import files

_PRELOAD = os.path.join(os.path.dirname(os.path.abspath(__file__)), "preload")


def preloading(environ: dict[str, str], folder: Folder, facts: object) -> dict[str, str]:
    order = {**files.base_order("preload"), "sockets": os.fsencode(folder.host), "facts": facts}
    others = [part for part in environ.get("PYTHONPATH", "").split(os.pathsep) if part != _PRELOAD]
    path = os.pathsep.join([_PRELOAD, *others] if any(others) else [_PRELOAD])
    return {**environ, "PYTHONPATH": path, "ATTACH_REPL_RUN": ascii(order)}


def become(command: list[str], environ: dict[str, str]) -> NoReturn:
    """An exec keeps the PID, and makes the app's signals and exit status its own."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignored them for its own sake
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environ)
    except OSError as error:
        raise Failure("usage", f"cannot run {command[0]}: {error.strerror}.") from None
