"""What stopping a thread does to its system call. Pure decisions, the same on every processor."""

from __future__ import annotations

from collections import namedtuple

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple

    class Call(NamedTuple):
        name: str
        arguments: tuple[int, ...]  # six signed words

    class Wait(NamedTuple):
        """A thread that is blocked in a call, as /proc shows it."""

        call: Call
        sp: int
        pc: int
        sleeps: int  # how often the thread had given up the processor by then

else:  # importing `typing` would slow every attach
    Call = namedtuple("Call", "name arguments")
    Wait = namedtuple("Wait", "call sp pc sleeps")

EINTR = -4
ERESTARTSYS, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = -512, -514, -516
# Not ERESTARTNOINTR, which is no wait: `fork` gets it while it holds every lock of malloc.
RESTARTS = (ERESTARTSYS, ERESTARTNOHAND, ERESTART_RESTARTBLOCK)
FUTEX_WAIT, FUTEX_WAIT_BITSET = 0, 9
_FUTEX_FLAGS = 0x80 | 0x100  # FUTEX_PRIVATE_FLAG and FUTEX_CLOCK_REALTIME

# A stop makes these fail with EINTR, where it makes others restart.
_EPOLL_WAITS = ("epoll_wait", "epoll_pwait")  # their fourth argument is an int, negative for never
_TIMEOUT_POINTERS = {"epoll_pwait2": 3, "rt_sigtimedwait": 2, "semtimedop": 3}
_NEVER_RESTARTED = (*_EPOLL_WAITS, *_TIMEOUT_POINTERS, "semop", "io_uring_enter")
# So do these, on a socket that has a timeout.
RECEIVES = ("read", "readv", "recvfrom", "recvmsg", "accept", "accept4")
SENDS = ("write", "writev", "sendto", "sendmsg", "connect")


def fails_when_stopped(call: Call) -> bool:
    return call.name in _NEVER_RESTARTED


def has_no_timeout(call: Call) -> bool:
    """For a call that fails when stopped: can it be repeated without lengthening a timeout?"""
    if call.name in _EPOLL_WAITS:
        return bool(call.arguments[3] & 1 << 31)
    if call.name in _TIMEOUT_POINTERS:
        return call.arguments[_TIMEOUT_POINTERS[call.name]] == 0
    return call.name == "semop"


def should_be_repeated(call: Call, was_waiting: bool) -> bool:
    """For a call that the stop made fail with EINTR.

    If the thread was still running a moment ago, the call has used none of its timeout yet.
    """
    if was_waiting:
        return has_no_timeout(call)
    if call.name == "io_uring_enter":  # it may have submitted its work already
        return False
    return fails_when_stopped(call) or call.name in RECEIVES + SENDS


def futex_operation(call: Call) -> int | None:
    return call.arguments[1] & 0xFFFFFFFF & ~_FUTEX_FLAGS if call.name == "futex" else None


def is_relative_futex_wait(call: Call) -> bool:
    return futex_operation(call) == FUTEX_WAIT and call.arguments[3] != 0


def is_plain_futex_wait(call: Call) -> bool:
    """A wait with no timeout, as for a mutex."""
    return futex_operation(call) == FUTEX_WAIT and call.arguments[3] == 0
