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


def start(posix: "Any", thread: "Any", order: "Any") -> str:
    """Load the server unless it is loaded, and have it listen. Returns the line for the ticket."""
    home = vars(sys).setdefault("_attach_repl", {})
    with home.setdefault(posix.getpid(), thread.allocate_lock()):  # a fork leaves the old one held
        key = home.get("running") or (order["package"], order["version"])
        if key not in home:
            path = order["package"].decode(sys.getfilesystemencoding(), "surrogateescape")
            path += "/loader.py"
            source = sys.modules["_frozen_importlib_external"].SourceFileLoader("loader", path)
            scope: Any = {"__name__": "loader", "__package__": __package__, "__file__": path}
            exec(source.get_code("loader"), scope)
            scope["begin"](posix=posix, _thread=thread)
            home[key] = scope["ours"]
        return str(home[key](order["entry"]).start(order, key))


def settle(posix: "Any", thread: "Any", order: "Any") -> None:
    try:
        line = start(posix, thread, order)
    except BaseException as error:
        line = f"failed {type(error).__name__}: {error}"
    report(posix, order["ticket"], line)


def arrive(order: "Any") -> None:
    try:
        posix = unpatched("posix")
        posix.close(posix.open(order["ticket"], posix.O_WRONLY | posix.O_NONBLOCK))
    except Exception:
        return
    report(posix, order["ticket"], "arrived")
    try:
        thread = unpatched("_thread")
        apps_size = thread.stack_size(8 << 20)
        try:
            thread.start_new_thread(settle, (posix, thread, order))
        finally:
            thread.stack_size(apps_size)
    except Exception as error:
        report(posix, order["ticket"], f"failed {type(error).__name__}: {error}")


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
