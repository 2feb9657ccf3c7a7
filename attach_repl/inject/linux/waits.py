"""What stopping a thread does to its system call, and how to make up for it. Pure decisions."""

from __future__ import annotations

from collections.abc import Sequence

EINTR = -4
ERESTARTNOHAND = -514
ERESTART_RESTARTBLOCK = -516
# Not ERESTARTNOINTR, which is no wait: `fork` gets it while it holds every lock of malloc.
CUT_SHORT = (EINTR, -512, ERESTARTNOHAND, ERESTART_RESTARTBLOCK)

_MSG_PEEK, _MSG_WAITALL = 0x2, 0x100
# These fail with EINTR where others restart. The argument that is their timeout, and its "never".
_NEVER_RESTARTED = {
    "epoll_wait": (3, 0xFFFFFFFF),
    "epoll_pwait": (3, 0xFFFFFFFF),
    "epoll_pwait2": (3, 0),
    "rt_sigtimedwait": (2, 0),
    "semtimedop": (3, 0),
}


def has_no_timeout(name: str, arguments: Sequence[int]) -> bool:
    """For a call that failed with EINTR: can it be repeated without lengthening a timeout?"""
    if name not in _NEVER_RESTARTED:
        return name == "semop"
    index, never = _NEVER_RESTARTED[name]
    return arguments[index] & never == never if never else arguments[index] == 0


def waits_for_all(name: str, arguments: Sequence[int]) -> bool:
    """Does it block until its whole buffer is transferred, so that we must finish it?"""
    if name == "recvfrom":
        return arguments[3] & (_MSG_WAITALL | _MSG_PEEK) == _MSG_WAITALL
    return name in ("write", "sendto")


def must_not_be_stopped(name: str, arguments: Sequence[int]) -> bool:
    """It would return a part of its transfer, and we could not finish it."""
    if name == "recvfrom":
        return arguments[3] & (_MSG_WAITALL | _MSG_PEEK) == _MSG_WAITALL | _MSG_PEEK
    if name == "recvmsg":
        return bool(arguments[2] & _MSG_WAITALL)
    return name in ("writev", "sendmsg", "sendmmsg", "recvmmsg", "sendfile", "splice")


def may_hold_a_libc_lock(name: str, arguments: Sequence[int]) -> bool:
    """glibc waits for its own locks, perhaps holding another, with a plain untimed FUTEX_WAIT.

    Semaphores, condition variables and joins use FUTEX_WAIT_BITSET.
    """
    return name == "futex" and arguments[1] & 0x7F == 0 and arguments[3] == 0


def disturbance(name: str, arguments: Sequence[int]) -> int:
    """0 if the call cannot tell that it was stopped; 1 if its caller may have to retry."""
    timed = name in _NEVER_RESTARTED and not has_no_timeout(name, arguments)
    return int(timed or name == "io_uring_enter")
