"""A process that checks its own work: `python attach_target.py KIND`.

It prints "ready", and "done" after SIGUSR1. Any other line, or any other end, is a failure.
"""

from __future__ import annotations

import ctypes
import hashlib
import math
import os
import queue
import select
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable

rounds = 0


class Finished(Exception):
    pass


def arithmetic() -> object:
    """Keeps values in vector registers and errno, in the interpreter's own code and in libm."""
    total, z = 0.0, 0.3 + 0.4j
    for n in range(1, 400):
        total += math.sqrt(n) * math.sin(n) / (n + 0.5) + (z**3).real + float(f"{n}.25")
    return total, math.fsum(1 / n for n in range(1, 200)), divmod(7**300, 11**100)


def allocation() -> object:
    blocks = [bytearray([n % 251]) * (n * 97 % 9000 + 600) for n in range(60)]
    return hashlib.sha256(b"".join(sorted(blocks))).digest(), {str(n): [n] for n in range(200)}


def handing_over(line: queue.Queue[object] = queue.Queue()) -> object:  # noqa: B008
    line.put(arithmetic())
    return line.get()


def forking() -> object:
    if not (pid := os.fork()):
        os._exit(7)
    return os.waitpid(pid, 0)[1], allocation()


def napping() -> object:
    """No wait may end early, whichever way it is made."""
    for nap in (
        lambda: time.sleep(0.004),
        lambda: ctypes.CDLL(None).usleep(4000),
        lambda: select.select([], [], [], 0.004),
        lambda: select.poll().poll(4),
        lambda: threading.Event().wait(0.004),
    ):
        began = time.monotonic()
        nap()
        if time.monotonic() - began < 0.0039 and not finished:
            return "woke early"
    return arithmetic()


def repeat(work: Callable[[], object]) -> None:
    global rounds
    expected = work()
    while not finished:
        if (result := work()) != expected:
            print("wrong result:", work.__name__, str(result)[:200])
        rounds += 1


def finish(*_: object) -> None:
    global finished
    finished = True
    if KIND == "idle":
        raise Finished


KINDS = {
    "busy": [arithmetic],
    "threaded": [arithmetic, handing_over, handing_over, allocation],
    "allocating": [allocation],
    "signalled": [lambda: (arithmetic(), allocation())],
    "forking": [forking, napping],
    "napping": [napping],
    "idle": [lambda: print("woke early:", ctypes.CDLL(None).sleep(36000))],
}

if __name__ == "__main__":
    KIND, finished = sys.argv[1], False
    sys.setswitchinterval(0.0005)  # many more hand-overs of the GIL than by default
    signal.signal(signal.SIGUSR1, finish)
    if KIND == "signalled":
        signal.signal(signal.SIGALRM, lambda *_: math.tan(1.0))
        signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
    if KIND == "forking":
        warnings.filterwarnings("ignore", ".*multi-threaded")  # it has a second thread of its own
    first, *others = KINDS[KIND]
    threads = [threading.Thread(target=repeat, args=[work]) for work in others]
    for thread in threads:
        thread.start()
    try:
        print("ready")
        repeat(first)
    except Finished:
        pass
    signal.setitimer(signal.ITIMER_REAL, 0)
    for thread in threads:
        thread.join()
    print("done")
