"""The private folder that holds the sockets, the bootstraps and the audit log."""

import _thread
import os
import pwd
import stat
import sys

from . import relayed
from .errors import Failure, Kind

_MOVE = "Set ATTACH_REPL_DIR to a private folder that you can write."
_acting = _thread.RLock()  # all threads share one effective uid


def invoking_uid() -> int:
    """The user behind sudo, else this one."""
    sudo_uid = os.environ.get("SUDO_UID", "")
    return int(sudo_uid) if os.geteuid() == 0 and sudo_uid.isdecimal() else os.geteuid()


def _host_name() -> str:
    """Machines that share a home folder must not share sockets. A Mac has no name that lasts: it
    takes a new one from each network."""
    if sys.platform == "darwin":
        return "mac"
    if relayed.container:  # the containers of a pod share their name and /dev/shm, but not PIDs
        return f"pids-{os.stat('/proc/self/ns/pid').st_ino}"
    return os.uname().nodename.replace("/", "_").lstrip(".") or "host"


class Folder:
    """One user's folder. Inside `with folder:` root acts as that user, so the files are theirs."""

    def __init__(self, uid: int, root: str = "") -> None:
        self.uid = uid
        self.root = os.path.abspath(root or os.environ.get("ATTACH_REPL_DIR") or self._default())
        self.host = f"{self.root}/{_host_name()}"
        self._were: list[tuple[int, int]] = []

    def _default(self) -> str:
        try:
            # Not $HOME, on which an agent's shell and a person's may differ.
            return f"{pwd.getpwuid(self.uid).pw_dir}/.local/state/attach-repl"
        except KeyError:
            raise Failure(Kind.ATTACH, f"user {self.uid} has no home folder. {_MOVE}") from None

    def __enter__(self) -> None:
        _acting.acquire()
        self._were.append((os.geteuid(), os.getegid()))
        try:
            if os.geteuid() != self.uid:
                os.setegid(self._gid())
                os.seteuid(self.uid)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        uid, gid = self._were.pop()
        if (os.geteuid(), os.getegid()) != (uid, gid):
            os.seteuid(uid)
            os.setegid(gid)
        _acting.release()

    def _gid(self) -> int:
        try:
            return pwd.getpwuid(self.uid).pw_gid
        except KeyError:
            return int(os.environ.get("SUDO_GID", self.uid))

    def cannot_write(self, error: OSError) -> Failure:
        return Failure(
            Kind.ATTACH,
            f"cannot write in {self.root}: {error.strerror}. Free some space, or set "
            "ATTACH_REPL_DIR to a private folder that you can write.",
        )

    def socket(self, pid: int) -> bytes:
        return os.fsencode(f"{self.host}/{pid}.sock")

    def exists(self) -> bool:
        """Raises Failure if it is there and not private."""
        return self.is_private(self.root) and self.is_private(self.host)

    def is_private(self, path: str) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return False
        if not stat.S_ISDIR(status.st_mode):
            fault = "is a symlink or a file, not a folder. Remove it"
        elif status.st_uid != self.uid:
            fault = f"belongs to user {status.st_uid}, not {self.uid}. Remove it"
        elif status.st_mode & 0o777 != 0o700:
            fault = f"has mode {status.st_mode & 0o777:o}. Run `chmod 700` on it"
        else:
            return True
        raise Failure(Kind.ATTACH, f"refusing to use {path}: it {fault}, or set ATTACH_REPL_DIR.")

    def create(self) -> None:
        with self:
            for path in (self.root, self.host):
                if not self.is_private(path):
                    try:
                        os.makedirs(path, 0o700, exist_ok=True)
                        os.chmod(path, 0o700)
                    except OSError as error:
                        message = f"cannot create {path}: {error.strerror}. {_MOVE}"
                        raise Failure(Kind.ATTACH, message) from None
                    self.is_private(path)
