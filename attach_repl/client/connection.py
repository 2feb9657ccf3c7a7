"""A socket to one process's server, checked to be that process's."""

from __future__ import annotations

import _socket
import time

from ..errors import Failure
from ..server.shared import protocol, unix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Folder


class Connection:
    def __init__(self, sock: _socket.socket, pid: int, folder: Folder) -> None:
        self.pid = pid
        self.folder = folder
        self._sock = sock
        self._decoder = protocol.Decoder()

    @classmethod
    def open(cls, folder: Folder, pid: int) -> Connection | None:
        """None if that process has no server here."""
        if not folder.exists():
            return None
        try:
            with folder:
                sock = unix.open_socket(folder.socket(pid), listen=False)
        except PermissionError as error:
            if error.errno != 1:
                return None
            message = "a sandbox around this command denies Unix sockets. Run it outside."
            raise Failure("attach", message) from None
        except OSError:
            return None
        if unix.peer(sock) != (pid, folder.uid):
            sock.close()
            return None
        return cls(sock, pid, folder)

    def send(self, op: str, fields: protocol.Fields, deadline: float) -> None:
        """A failure shows in the next `receive`, after whatever the server said before it."""
        try:
            self._sock.settimeout(_left(deadline))
            self._sock.sendall(protocol.encode(op, fields), unix.SEND_FLAGS)
        except OSError:
            pass

    def stop(self) -> None:
        """Ask for the evaluation to be stopped. Any thread may call this."""
        try:
            self._sock.send(protocol.encode("stop", {}), unix.SEND_FLAGS)
        except OSError:
            pass

    def receive(self, deadline: float) -> tuple[str, protocol.Fields]:
        """The next message; its op is "silent" at the deadline, and "closed" at the end."""
        try:
            while (message := self._decoder.next()) is None:
                self._sock.settimeout(_left(deadline))
                data = self._sock.recv(1 << 16)
                if not data:
                    return "closed", {}
                self._decoder.feed(data)
        except TimeoutError:
            return "silent", {}
        except (OSError, protocol.ProtocolError):
            return "closed", {}
        return message

    def withdraw(self) -> None:
        """From now on the server cannot acknowledge a request, and so will not run one."""
        try:
            self._sock.shutdown(_socket.SHUT_RD)
        except OSError:
            pass

    def close(self) -> None:
        self._sock.close()


def _left(deadline: float) -> float | None:
    left = deadline - time.monotonic()
    return None if left > 1e6 else max(left, 0.05)
