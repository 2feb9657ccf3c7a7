"""The first code of ours that runs in the app. The client appends a call of `arrive` to this text.

It may run on the main thread, with any of the app's locks held, so it only starts a raw thread.
The client waits on a FIFO, the ticket. With no reader there, the bootstrap has expired and does
nothing; that needs no clock, and holds for a client that was killed. Nothing may raise out of
here: CPython would print it in the app's log.
"""

import _imp
import sys

__package__ = "_attach_repl"  # how our frames are told from the app's


def unpatched(name: str) -> "Any":
    """A new copy of a built-in module, which no monkey-patch has touched."""
    spec = sys.modules["_frozen_importlib"].BuiltinImporter.find_spec(name)
    module = _imp.create_builtin(spec)
    _imp.exec_builtin(module)
    return module


def report(posix: "Any", ticket: bytes, line: str) -> None:
    try:
        fd = posix.open(ticket, posix.O_RDWR | posix.O_NONBLOCK)  # as a reader too: no SIGPIPE
        try:
            posix.write(fd, line.encode("utf-8", "replace")[:4000] + b"\0")
        finally:
            posix.close(fd)
    except OSError:
        pass


def start(posix: "Any", thread: "Any", config: "Config") -> str:
    """Load the server unless it is loaded, and have it listen. Returns the line for the ticket."""
    # Every version shares this dict. It has each loaded build's `ours`, by its name; a lock for
    # each pid; and under "running", the name of the build that listens.
    servers = vars(sys).setdefault("_attach_repl", {})
    with servers.setdefault(
        posix.getpid(), thread.allocate_lock()
    ):  # a fork leaves the old one held
        key = servers.get("running") or config["build"]
        if key not in servers:
            path = config["package"].decode(sys.getfilesystemencoding(), "surrogateescape")
            path += "/loader.py"
            source = sys.modules["_frozen_importlib_external"].SourceFileLoader("loader", path)
            scope: Any = {"__name__": "loader", "__package__": __package__, "__file__": path}
            exec(source.get_code("loader"), scope)
            scope["begin"](key, posix=posix, _thread=thread)
            servers[key] = scope["ours"]
        return str(servers[key](config["entry"]).start(config))


def load_and_report(posix: "Any", thread: "Any", config: "Config") -> None:
    try:
        line = start(posix, thread, config)
    except BaseException as error:
        line = f"failed {type(error).__name__}: {error}"
    report(posix, config["ticket"], line)


def arrive(config: "Config") -> None:
    try:
        # The wake-up pauses the collector for our first lines: see inject/linux/jobs.py. End that
        # before anything releases the GIL, or a fork could inherit the pause.
        if "gc_paused" in globals():
            unpatched("gc").enable()
            del globals()["gc_paused"]
        posix = unpatched("posix")
        posix.close(posix.open(config["ticket"], posix.O_WRONLY | posix.O_NONBLOCK))
    except Exception:
        return
    report(posix, config["ticket"], "arrived")
    try:
        thread = unpatched("_thread")
        apps_size = thread.stack_size(8 << 20)
        try:
            thread.start_new_thread(load_and_report, (posix, thread, config))
        finally:
            thread.stack_size(apps_size)
    except Exception as error:
        report(posix, config["ticket"], f"failed {type(error).__name__}: {error}")


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .shared.config import Config
