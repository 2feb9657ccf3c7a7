"""A process with something to lose to the wake-up: `python wake_target.py KIND`.

It prints "ready", and "done" after SIGUSR1. Any other line, or any other end, is a failure.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence

rounds = 0
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
_SMALL_STACK = 128 << 10 if os.uname().machine == "aarch64" else 16 << 10  # the least there is
_BUFFERS = [bytes([number]) * 99_991 for number in range(7)]
_READER = f"""
import sys
expected = b"".join(bytes([number]) * {len(_BUFFERS[0])} for number in range({len(_BUFFERS)}))
while received := sys.stdin.buffer.read(len(expected)):
    if received != expected:
        sys.exit("the bytes were changed")
"""


def transfer(send: Callable[[Sequence[bytes]], int], readers_end: int) -> Callable[[], None]:
    """Long transfers to a fast reader, so that the thread is mostly running, and not blocked."""
    subprocess.Popen([sys.executable, "-Ic", _READER], stdin=readers_end).returncode = 0
    buffers = _BUFFERS * 100

    def work() -> None:
        if (sent := send(buffers)) != sum(map(len, buffers)):
            print("cut short at", sent)
        time.sleep(0.005)

    return work


def writev() -> Callable[[], None]:
    theirs, ours = os.pipe()
    return transfer(lambda buffers: os.writev(ours, buffers), theirs)


def sendmsg() -> Callable[[], None]:
    theirs, ours = socket.socketpair()
    atexit.register(ours.close)
    return transfer(ours.sendmsg, theirs.detach())


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _pause_in_python(_: object) -> None:
    """A callback, and `sorted`, so that the thread has used more than half of its stack."""
    sorted([0], key=lambda _: libc.pause())


def small_stacks() -> Callable[[], None]:
    """Threads of a C library. Since glibc 2.42 their stacks are one mapping."""
    attributes = ctypes.create_string_buffer(64)
    libc.pthread_attr_init(attributes)
    assert libc.pthread_attr_setstacksize(attributes, _SMALL_STACK) == 0
    for _ in range(8):
        thread = ctypes.byref(ctypes.c_void_p())
        assert libc.pthread_create(thread, attributes, _pause_in_python, None) == 0
    return lambda: time.sleep(0.05)


def coroutine_stack() -> Callable[[], None]:
    """A thread waits on 4 KiB at the end of a block from malloc. The rest of it must not change."""
    pattern, stack_size = b"\xa5" * 100_000, 4096
    block = libc.malloc(len(pattern) + stack_size)
    ctypes.memmove(block, pattern, len(pattern))
    context = ctypes.create_string_buffer(8192)
    libc.getcontext(context)
    struct.pack_into("PiN", context, 16, block + len(pattern), 0, stack_size)  # uc_stack
    libc.makecontext(context, libc.pause, 0)
    threading.Thread(target=libc.setcontext, args=[context], daemon=True).start()

    def work() -> None:
        if ctypes.string_at(block, len(pattern)) != pattern:
            sys.exit("the block beside the stack was overwritten")
        time.sleep(0.05)

    return work


TRANSFERS = {"writev": writev, "sendmsg": sendmsg}
STACKS = {"small stacks": small_stacks, "coroutine stack": coroutine_stack}

if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])  # it would cut a transfer short
    work = (TRANSFERS | STACKS)[sys.argv[1]]()
    print("ready")
    while not signal.sigpending():
        work()
        rounds += 1
    work()
    print("done")
