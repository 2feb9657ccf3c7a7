"""Get a process to run our bootstrap, which starts the server.

`way.py` is the interface of a way in, and `route.py` chooses among them: `wake_up.py` (with
`linux/`), `hook/` and `remote_exec.py`. `launcher.py` is `run`, which starts an app that has a
server already.
"""

from __future__ import annotations

import time

from ..errors import Failure, Kind
from ..state import Folder
from . import advice, files
from .files import lock
from .interpreter import inspect
from .route import foresee, wake_main_thread, way_in
from .way import App

__all__ = ["foresee", "inspect", "lock", "start_server", "wake_main_thread", "way_in"]


def start_server(
    app: App, folder: Folder, stem: str, order: dict[str, object], deadline: float
) -> None:
    """Returns once the target listens in `folder`."""
    pid = app.pid
    order = {**order, "socket": folder.socket(pid)}
    with way_in(app, folder) as way, files.Bootstrap(folder, stem, app.python, order) as bootstrap:
        report = way.deliver(bootstrap, deadline)
        while report in files.INTERIM_REPORTS:
            advice.check_alive(pid)
            if time.monotonic() > deadline:
                raise Failure(Kind.ATTACH, advice.silence(pid))
            report = bootstrap.next_report(0.1)
    outcome, _, detail = report.partition(" ")
    if outcome == "refused":
        raise Failure(Kind.REFUSED, detail)
    if outcome != "ready":
        raise advice.start_failed(pid, detail)
