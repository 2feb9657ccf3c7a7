"""Hold one thread of another process still for a moment.

Whenever the tracer dies, the kernel lets the thread go on with the registers that it has.
"""

from __future__ import annotations

import _thread
import ctypes
import os
import signal
import time
from collections.abc import Callable

from .arch import x86_64 as cpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_POKE, _GETREGS, _SETREGS, _DETACH = 5, 12, 13, 17
_GETREGSET, _SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK = 0x4204, 0x4206, 0x4207, 0x420A, 0x420B
_EVENT_STOP = 128
_ANY_THREAD = 0x40000000  # __WALL
_PATIENCE = 0.2

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


class Held:
    """A thread that we have stopped."""

    def __init__(self, tid: int) -> None:
        self.tid = tid

    def call(self, request: int, address: object = None, data: object = None) -> None:
        if _libc.ptrace(request, self.tid, address, data) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def registers(self) -> cpu.Registers:
        buffer = ctypes.create_string_buffer(cpu.LAYOUT.size)
        self.call(_GETREGS, None, buffer)
        return cpu.Registers(*cpu.LAYOUT.unpack(buffer.raw))

    def set_registers(self, registers: cpu.Registers) -> None:
        self.call(_SETREGS, None, cpu.LAYOUT.pack(*registers))

    def signal_mask(self) -> bytes:
        buffer = ctypes.create_string_buffer(8)
        self.call(_GETSIGMASK, 8, buffer)
        return buffer.raw

    def block_signals(self) -> None:
        """All but 32 and 33, with which glibc's threads signal one another."""
        self.call(_SETSIGMASK, 8, (~(3 << 31)).to_bytes(8, "little", signed=True))

    def require_xsave(self) -> None:
        buffer = ctypes.create_string_buffer(64)
        self.call(_GETREGSET, cpu.NT_XSTATE, (ctypes.c_size_t * 2)(ctypes.addressof(buffer), 64))

    def poke(self, address: int, data: bytes) -> None:
        """Writes whole words, to read-only memory too."""
        for at in range(0, len(data), 8):
            self.call(_POKE, address + at, int.from_bytes(data[at : at + 8], "little"))


def is_filtered() -> bool:
    try:
        Held(0).call(_GETREGS)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return False


def borrow_descriptor(pid: int, fd: int) -> int:
    """A copy of that process's descriptor, or -1."""
    pidfd = _libc.syscall(cpu.PIDFD_OPEN, pid, 0)  # some builds of Python lack os.pidfd_open
    if pidfd < 0:
        return -1
    try:
        return int(_libc.syscall(cpu.PIDFD_GETFD, pidfd, fd, 0))
    finally:
        os.close(pidfd)


def holding(tid: int, action: Callable[[Held], T]) -> T | None:
    """Stop the thread, call `action`, let it go. None if it did not stop, or not for us.

    The tracer is a thread of its own, because its exit is the only way to release a thread that has
    not stopped. Signals are blocked meanwhile, so that Ctrl-Z cannot suspend us with the app held.
    """
    outcome: list[T | BaseException | None] = []
    done = _thread.allocate_lock()

    def trace() -> None:
        try:
            outcome.append(_hold(Held(tid), action))
        except BaseException as error:
            outcome.append(error)
        done.release()

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))
    try:
        done.acquire()
        _thread.start_new_thread(trace, ())
        done.acquire()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if isinstance(result := outcome[0], BaseException):
        raise result
    return result


def _hold(thread: Held, action: Callable[[Held], T]) -> T | None:
    thread.call(_SEIZE)
    thread.call(_INTERRUPT)
    began = time.monotonic()
    # WNOWAIT leaves a signal with the thread should we die, and an exit status with its parent.
    flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _ANY_THREAD
    while (stop := os.waitid(os.P_PID, thread.tid, flags)) is None:
        waited = time.monotonic() - began
        if waited > _PATIENCE:
            return None
        time.sleep(waited / 8)
    event, number = divmod(stop.si_status, 256)
    try:
        return action(thread) if (event, number) == (_EVENT_STOP, signal.SIGTRAP) else None
    finally:
        thread.call(_DETACH, None, 0 if event else number)  # a signal that came first goes on
