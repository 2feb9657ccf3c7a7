"""Apps that have something to lose, and check it. `fragile_target.py KIND`, or run by pytest.

Each prints "ready", works until a file `stop` appears, prints "done", and prints nothing else
unless it has been harmed. Each has a `step()` that is safe for evaluated code to call in a loop.
"""

# ruff: noqa: E402  (the monkey-patches must come first)
import os
import sys

KIND = sys.argv[1] if __name__ == "__main__" else "pytest"
if KIND == "gevent":
    import gevent.monkey

    gevent.monkey.patch_all()
elif KIND == "eventlet":
    import eventlet

    eventlet.monkey_patch()

import gc
import logging
import queue
import threading
import time

slots, jobs, log = threading.Semaphore(1), queue.Queue(), logging.getLogger("fragile")
log.addHandler(handler := logging.StreamHandler(open(os.devnull, "w")))  # noqa: SIM115
log.propagate = False


def step():
    with slots:
        log.error("step")
    jobs.put(1)
    jobs.get()


def locks_are_free():
    if not handler.lock.acquire(timeout=5):
        return False
    handler.lock.release()
    if not slots.acquire(timeout=5):
        return False
    slots.release()
    return not (hasattr(jobs, "mutex") and jobs.mutex.locked())  # a green queue has none


def rounds(pause):
    os.write(1, b"ready\n")
    while not os.path.exists("stop"):
        yield
        time.sleep(pause)


class Cycle:
    """Garbage whose finalizer must run on the thread that made it."""

    def __init__(self, held, close=lambda held: None):
        self.held, self.close, self.cycle = held, close, self

    def __del__(self):
        self.close(self.held)


def garbage(make):
    for _ in rounds(0.1):
        make()
    gc.collect()


def sqlite():
    import sqlite3

    garbage(lambda: Cycle(sqlite3.connect(":memory:"), sqlite3.Connection.close))


def tcl():
    import tkinter

    garbage(lambda: Cycle(tkinter.Tcl()))


def qt():
    from PySide6.QtCore import QCoreApplication, QTimer

    application = QCoreApplication([])
    garbage(lambda: (Cycle(QTimer()).held.start(1), application.processEvents()))


def locks():
    for _ in rounds(0.1):
        pass


def green():
    """A server and its own load, all greenlets, whose requests log and share the locks."""
    import socket

    listener = socket.create_server(("127.0.0.1", 0))

    def serve():
        while True:
            with listener.accept()[0] as connection:
                with slots:
                    time.sleep(0.001)
                step()
                connection.sendall(b"ok")

    threading.Thread(target=serve, daemon=True).start()
    for _ in rounds(0.005):
        with socket.create_connection(listener.getsockname(), timeout=15) as client:
            assert client.recv(2) == b"ok"


def subinterpreters():
    try:
        import _interpreters as interpreters
    except ImportError:
        import _xxsubinterpreters as interpreters
    for _ in rounds(0.05):
        other = interpreters.create()
        time.sleep(0.05)
        interpreters.destroy(other)


def test_under_capture(capsys):
    with capsys.disabled():
        work = rounds(0.005)
        next(work)
    for _ in work:
        print("the test's")
        assert capsys.readouterr().out == "the test's\n"
        with capsys.disabled():
            time.sleep(0.001)


if __name__ == "__main__":
    (green if KIND in ("gevent", "eventlet") else globals()[KIND])()
    print("done")
