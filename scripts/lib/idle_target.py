"""A process that waits in one way: `python idle_target.py STATE`.

It prints "ready" and waits until it is released, by a line on stdin if the state reads it and else
by SIGUSR1. Then it prints the outcome of the call that waited, which must be the state's `outcome`.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import queue
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

counter = 3
libc = ctypes.CDLL(None, use_errno=True)


class State(NamedTuple):
    prepare: Callable[[], Callable[[], object]]
    outcome: str
    reads_stdin: bool


STATES: dict[str, State] = {}


def state(name: str, outcome: str, reads_stdin: bool = False) -> Callable[[Any], Any]:
    return lambda prepare: STATES.setdefault(name, State(prepare, outcome, reads_stdin))


class Released(Exception):
    pass


def on_release(action: Callable[[], object]) -> None:
    signal.signal(signal.SIGUSR1, lambda *_: action())


def throw() -> None:
    raise Released


def event_wait(*timeout: float) -> Callable[[], object]:
    event = threading.Event()
    on_release(event.set)
    return lambda: event.wait(*timeout)


def queue_get(waiting: Any) -> Callable[[], object]:
    on_release(lambda: waiting.put("item"))
    return waiting.get


state("time.sleep", "Released")(lambda: lambda: time.sleep(3600))
state("Event.wait", "True")(event_wait)
state("Event.wait(timeout)", "True")(lambda: event_wait(3600))
state("Queue.get", "'item'")(lambda: queue_get(queue.Queue()))
state("SimpleQueue.get", "'item'")(lambda: queue_get(queue.SimpleQueue()))
state("select.select", "([0], [], [])", True)(lambda: lambda: select.select([0], [], []))
state("input", "'go'", True)(lambda: input)
state("stdin.readline", "'go\\n'", True)(lambda: sys.stdin.readline)
state("Popen.wait", "7", True)(lambda: subprocess.Popen("read x; exit 7", shell=True).wait)
state("os.system", str(7 << 8), True)(lambda: lambda: os.system("read x; exit 7"))
state("signal.pause", "Released")(lambda: signal.pause)
state("libc.sleep", "Released")(lambda: lambda: libc.sleep(3600))


@state("Thread.join", "['go']", True)
def _() -> Callable[[], object]:
    lines: list[str] = []
    thread = threading.Thread(target=lambda: lines.append(input()))
    thread.start()
    return lambda: thread.join() or lines


@state("main script ended", "'go'", True)
def _() -> Callable[[], object]:
    threading.Thread(target=report, args=[input]).start()
    sys.exit()


@state("socket.accept", "b'hello'")
def _() -> Callable[[], object]:
    server = socket.create_server(("127.0.0.1", 0))

    def call() -> None:
        with socket.create_connection(server.getsockname()) as client:
            client.send(b"hello")

    on_release(call)
    return lambda: server.accept()[0].recv(5)


@state("signal.sigwait", "True")
def _() -> Callable[[], object]:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    return lambda: signal.sigwait([signal.SIGUSR1]) == signal.SIGUSR1


def in_loop(module: str) -> Callable[[], object]:
    import asyncio

    loop = __import__(module).new_event_loop()
    line: asyncio.Future[str] = loop.create_future()
    loop.add_reader(0, lambda: (loop.remove_reader(0), line.set_result(input())))
    return lambda: loop.run_until_complete(line)


state("asyncio", "'go'", True)(lambda: in_loop("asyncio"))
state("uvloop", "'go'", True)(lambda: in_loop("uvloop"))


@state("trio", "'go'", True)
def _() -> Callable[[], object]:
    import trio

    return lambda: trio.run(trio.lowlevel.wait_readable, 0) or input()


@state("gevent", "'go'", True)
def _() -> Callable[[], object]:
    warnings.filterwarnings("ignore", "The global interpreter lock")  # gevent turns it on in 3.14t
    import gevent.monkey
    import gevent.socket

    gevent.monkey.patch_all()
    gevent.get_hub()
    return lambda: gevent.socket.wait_read(0) or input()


SAMPLE = list(STATES)  # the twenty that the docs and the benchmark name
SIZE = 3_000_000


@state("os.write, half done", str(SIZE), True)
def _() -> Callable[[], object]:
    theirs, ours = os.pipe()
    subprocess.Popen(f"read x; cat /dev/fd/{theirs} >/dev/null", shell=True, pass_fds=[theirs])
    return lambda: os.write(ours, bytes(SIZE))


@state("recv(MSG_WAITALL), half done", "b'early go\\n'", True)
def _() -> Callable[[], object]:
    ours, theirs = socket.socketpair()
    theirs.send(b"early ")
    subprocess.Popen(["head", "-n1"], stdout=theirs)
    return lambda: ours.recv(9, socket.MSG_WAITALL)


@state("os.writev, and a sleeping thread", str(SIZE), True)
def _() -> Callable[[], object]:
    """The main thread must not be stopped, so the other one's stack has to be found."""
    threading.Thread(target=time.sleep, args=[3600], daemon=True).start()
    theirs, ours = os.pipe()
    subprocess.Popen(f"read x; cat /dev/fd/{theirs} >/dev/null", shell=True, pass_fds=[theirs])
    return lambda: os.writev(ours, [bytes(SIZE)])


@state("libc.epoll_wait", "1", True)
def _() -> Callable[[], object]:
    poller = select.epoll()
    poller.register(0, select.EPOLLIN)
    return lambda: libc.epoll_wait(poller.fileno(), ctypes.create_string_buffer(12), 1, -1)


@state("libc.sem_wait", "Released")
def _() -> Callable[[], object]:
    semaphore = ctypes.create_string_buffer(32)
    libc.sem_init(semaphore, 0, 0)
    return lambda: libc.sem_wait(semaphore)


@state("libc.pthread_mutex_lock", "0", True)
def _() -> Callable[[], object]:
    mutex = ctypes.create_string_buffer(40)
    libc.pthread_mutex_lock(mutex)
    threading.Thread(target=lambda: (input(), libc.pthread_mutex_unlock(mutex))).start()
    return lambda: libc.pthread_mutex_lock(mutex)


@state("poll", "[(0, 1)]", True)
def _() -> Callable[[], object]:
    poller = select.poll()
    poller.register(0, select.POLLIN)
    return lambda: poller.poll(3_600_000)


@state("flock", "None")
def _() -> Callable[[], object]:
    holder = tempfile.NamedTemporaryFile()  # noqa: SIM115
    waiter = os.open(holder.name, os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    on_release(holder.close)
    return lambda: fcntl.flock(waiter, fcntl.LOCK_EX)


def report(wait: Callable[[], object]) -> None:
    try:
        print("ready", flush=True)
        outcome = repr(wait())
    except Released:
        outcome = "Released"
    print(outcome, flush=True)


if __name__ == "__main__":
    on_release(throw)
    report(STATES[sys.argv[1]].prepare())
