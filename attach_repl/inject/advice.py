"""Why the system says no, and the fix. A failed attach and `doctor` print the same words."""

from __future__ import annotations

import os
import sys

from ..errors import Failure, Kind
from ..server.shared import proc, unix
from . import linux
from .way import Closed, Denied

RUN = "start the app with `attach-repl run -- COMMAND`, which needs no ptrace"
UNTESTED = "that has been tested only on x86-64 and arm64 Linux"
_NEEDED_DESCRIPTORS = 8
_CAP_SYS_PTRACE = 1 << 19
_SANDBOX = (
    "a sandbox or a security policy around this command denies ptrace. Run the command outside it "
    f"(in Docker, add --cap-add=SYS_PTRACE), or {RUN}."
)


def _sudo(pid: int | None) -> str:
    command = f"sudo $(command -v attach-repl) {pid or 'PID'} 1"
    return f"attach once with `{command}`, after which your own calls work"


def can_wake() -> bool:
    return linux.has_wake_up()


def yama_scope() -> int:
    return int(unix.read("/proc/sys/kernel/yama/ptrace_scope") or 0)


def system_limit(pid: int | None = None) -> str:
    """What on this machine keeps this user from attaching to processes in general, if anything."""
    if sys.platform == "darwin" and os.geteuid() != 0:
        return f"macOS lets only root attach. Either {_sudo(pid)}, or {RUN}."
    scope = yama_scope()
    if scope == 3:
        return (
            f"Yama (kernel.yama.ptrace_scope=3) forbids ptrace until the next boot. Instead, {RUN}."
        )
    if scope and not int(proc.status("self", "CapEff") or "0", 16) & _CAP_SYS_PTRACE:
        who = "to a process's ancestors" if scope == 1 else "to root"
        return (
            f"Yama (kernel.yama.ptrace_scope={scope}) limits ptrace {who}. Either {RUN}; or "
            f"{_sudo(pid)}; or allow it for all your processes with "
            "`sudo sysctl kernel.yama.ptrace_scope=0`."
        )
    return ""


def ptrace_is_filtered() -> bool:
    """A filter on system calls refuses ptrace even of a process that does not exist."""
    if not can_wake():
        return False
    from .linux import ptrace

    return ptrace.is_filtered()


def sandbox_limit() -> str:
    return _SANDBOX if ptrace_is_filtered() else ""


def no_way_in(pid: int, no_wake_up: Closed, no_remote_exec: Closed) -> Failure:
    if isinstance(no_wake_up, Denied) or isinstance(no_remote_exec, Denied):
        return denied(pid)
    return Failure(
        Kind.ATTACH,
        f"cannot attach to process {pid}: {no_remote_exec}. The wake-up is no way in either, "
        f"because {no_wake_up}. You can also {RUN}.",
    )


def denied(pid: int) -> Failure:
    """The system refused us access to the process."""
    if _is_not_dumpable(pid):
        cause = (
            "it is not dumpable (it changed its user, has file capabilities, or asked for that). "
            f"Either {RUN}, or {_sudo(pid)}."
        )
    elif tracer := proc.tracer(pid):
        cause = f"process {tracer}, a debugger or strace, already traces it. Detach that, or {RUN}."
    else:
        cause = sandbox_limit() or system_limit(pid) or _SANDBOX
    return Failure(Kind.ATTACH, f"cannot attach to process {pid}: {cause}")


def _is_not_dumpable(pid: int) -> bool:
    """The kernel then gives its files in /proc to root."""
    try:
        return os.stat(f"/proc/{pid}/status").st_uid == 0 != os.geteuid()
    except OSError:
        return False


def check_ready(pid: int, *paths: str) -> None:
    """Raises Failure if an injection would fail in the app's log, or wait in vain."""
    check_not_stopped(pid)
    for path in paths:
        if not proc.sees(pid, path):
            raise Failure(
                Kind.ATTACH,
                f"process {pid} is in a container or mount namespace that cannot see {path}. "
                "Install attach-repl inside it and run it there.",
            )
    if proc.free_descriptors(pid) < _NEEDED_DESCRIPTORS:
        raise Failure(Kind.ATTACH, _out_of_descriptors(pid))


def check_not_stopped(pid: int) -> None:
    if proc.is_stopped(pid):
        raise Failure(Kind.ATTACH, silence(pid))


def _out_of_descriptors(pid: int) -> str:
    return (
        f"process {pid} is out of file descriptors. Raise its limit: `prlimit -p {pid} --nofile=N`."
    )


def silence(pid: int) -> str:
    """Why a process that should answer does not."""
    if proc.is_stopped(pid):
        return f"process {pid} is stopped. Continue it with `fg` or `kill -CONT {pid}`."
    if proc.status(pid, "State").startswith("t"):
        return f"process {pid} is stopped in a debugger (process {proc.tracer(pid)}). Continue it."
    if proc.free_descriptors(pid) < 1:
        return _out_of_descriptors(pid)
    return (
        f"process {pid} does not answer: the app is blocked, most likely in a long C call that "
        "holds the GIL. That cannot be interrupted; try again when it ends."
    )


def idle(pid: int, no_wake_up: Closed) -> str:
    if isinstance(no_wake_up, Denied):
        return denied(pid).message
    return (
        f"process {pid} is idle: its main thread runs no Python code, and it was not woken because "
        f"{no_wake_up}. Give it work while this command waits (send it a request, or press "
        f"Enter at its prompt), or {RUN}."
    )


def nothing_started(pid: int) -> str:
    """The wake-up cannot tell these two causes apart."""
    return (
        f"the server could not start in process {pid}. Either it is out of threads or memory: "
        "raise its limit. Or it embeds Python and is not running it: give the PID of one that is."
    )


def start_failed(pid: int, error: str) -> Failure:
    return Failure(
        Kind.ATTACH, f"the server could not start in process {pid}: {error}. {_fix(error)}"
    )


def _fix(error: str) -> str:
    if "interpreter shutdown" in error:
        return "Python 3.12.0 to 3.12.2 start no thread once the main script has ended: upgrade."
    if "thread" in error:
        return "It is out of threads or memory: raise its limit."
    if "too long" in error:
        return "Set ATTACH_REPL_DIR to a shorter path."
    if "Permission" in error:
        return "The app's user must be able to read this installation of attach-repl."
    return "`attach-repl doctor` may say more."


def check_alive(pid: int) -> None:
    if not proc.is_alive(pid):
        raise Failure(Kind.ATTACH, f"process {pid} exited before it was reached. No code ran.")
