"""Call `sys.remote_exec`, which only an interpreter of the target's version can do."""

from __future__ import annotations

import os
import sys

from ..errors import Failure
from . import advice, remote_exec_call
from .interpreter import Interpreter

_OURS = "{}.{}".format(*sys.version_info) + "t" * ("t" in sys.abiflags)
_ROOT = (
    "root does not run another user's interpreter, and this one is not the app's version. "
    "Install attach-repl with the app's Python, "
)


class Unavailable(Exception):
    """This way in is closed, and nothing has been done to the target. The message says why."""


def check(target: Interpreter, uid: int) -> bool:
    """Must the target's own interpreter make the call? Raises Unavailable if nobody can."""
    if not target.has_remote_exec:
        raise Unavailable(f"Python {target.version} has no sys.remote_exec")
    if target.version == _OURS or (not target.version and _is_ours(target.exe)):
        return False
    if uid != os.geteuid():  # root must not run a file that the user can change
        if not target.version and hasattr(sys, "remote_exec"):
            return False  # ours may fit
        raise Unavailable(_ROOT + (target.version or target.exe))
    # Another name may be a program that embeds Python, and would not understand the options.
    if not os.path.basename(target.exe).lower().startswith("python") or not _is_running(target):
        raise Unavailable("its executable is renamed, deleted or replaced")
    return True


def arm(target: Interpreter, uid: int, script: str) -> None:
    """Leave `script` pending on the target's main thread."""
    if check(target, uid):
        outcome = _call_through(target, script)
    else:
        outcome = remote_exec_call.call(target.pid, script)
    if outcome.startswith("PermissionError"):
        raise advice.denied(target.pid)
    if "not enabled in the remote" in outcome:
        message = f"process {target.pid} has remote debugging turned off. Restart it with it on."
        raise Failure("refused", message)
    if outcome != "armed" and uid != os.geteuid() and not target.version:
        raise Unavailable(_ROOT + target.exe)
    if outcome != "armed":
        raise Unavailable(f"sys.remote_exec failed: {outcome}")


def _is_ours(exe: str) -> bool:
    return exe == os.path.realpath(sys.executable) and hasattr(sys, "remote_exec")


def _call_through(target: Interpreter, script: str) -> str:
    import subprocess

    command = [target.exe, "-I", "-S", remote_exec_call.__file__, str(target.pid), script]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise Unavailable(f"its executable does not run: {error}") from None
    return (done.stdout or done.stderr).decode(errors="replace").strip()


def _is_running(target: Interpreter) -> bool:
    try:
        return sys.platform != "linux" or os.path.samefile(target.exe, f"/proc/{target.pid}/exe")
    except OSError:
        return False
