"""What the hook does on SIGURG. `pth.py` copies this code into the .pth file, with a call of `run`.

Hooks outlive the release that wrote them. So a client must always leave its bootstrap as
FOLDER/PID.hook, and this code must need nothing else of ours.

It runs on the main thread, with any of the app's locks held. It uses `posix`, which is loaded
already and which gevent and pyfakefs do not patch. The hook drops whatever it raises.
"""

import posix
import sys


def run(folder: bytes) -> None:
    options = str([*sys._xoptions]).replace("_", "-")
    if b"PYTHON_DISABLE_REMOTE_DEBUG" in posix.environ or "disable-remote-debug" in options:
        return
    uid = posix.geteuid()
    # macOS does not tell the saved uid.
    uids = posix.getresuid() if hasattr(posix, "getresuid") else [posix.getuid()]
    if set(uids) != {uid}:
        return
    flags = posix.O_NOFOLLOW | posix.O_NONBLOCK  # to read, and not to wait if it is a FIFO
    parent = posix.open(folder, flags)
    try:
        file = posix.open(b"%d.hook" % posix.getpid(), flags, dir_fd=parent)
        try:
            for status in posix.fstat(parent), posix.fstat(file):
                if status.st_uid != uid or status.st_mode & 0o077:
                    return
            bootstrap = posix.read(file, status.st_size)
        finally:
            posix.close(file)
    finally:
        posix.close(parent)
    exec(bootstrap, {})
