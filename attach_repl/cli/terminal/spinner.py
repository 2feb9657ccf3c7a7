"""A sign of life on the terminal while an attach waits. A quick attach shows nothing."""

from __future__ import annotations

import itertools
import signal
import threading
import time

from ...server.shared.text import cut
from . import output, tables

_QUIET_FOR = 0.4
_ERASE = "\r\x1b[K"
_shown: list[tuple[threading.Thread, threading.Event]] = []


def show(target: str, begins: bool) -> None:
    while _shown:
        thread, over = _shown.pop()
        over.set()
        thread.join()
    if begins:
        over = threading.Event()
        thread = threading.Thread(target=_spin, args=(target, over), daemon=True)
        # The injector blocks signals while it holds the app, so this thread must take none.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            thread.start()
            _shown.append((thread, over))
        except RuntimeError:  # no thread to spare: attach in silence
            pass
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _spin(target: str, over: threading.Event) -> None:
    began = time.monotonic()
    if over.wait(_QUIET_FOR):
        return
    name = cut(tables.one_line(target), 30, keep_end=True)
    try:
        for spoke in itertools.cycle("|/-\\"):
            line = f"{spoke} attaching to {name}, {time.monotonic() - began:.0f} s; Ctrl-C gives up"
            output.write(_ERASE + output.paint(line[: tables.width(2) - 1], output.DIM, 2), 2)
            if over.wait(0.1):
                break
        output.write(_ERASE, 2)
    except BrokenPipeError:
        pass
