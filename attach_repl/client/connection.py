"""A socket to one process's server, checked to be that process's."""

from __future__ import annotations

import _socket
import time

from .. import builds
from ..errors import Failure, Kind
from ..server.shared import messages, protocol, unix
from ..server.shared.messages import Message, Outcome, Question, Reply, Request, Stop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..state import Folder


class Silent(Message):
    """Stands for a message that did not come by the deadline."""


class Closed(Message):
    """Stands for the end of the connection."""


class Connection:
    def __init__(self, sock: _socket.socket, pid: int, folder: Folder) -> None:
        self.pid = pid
        self.folder = folder
        self._sock = sock
        self._decoder = protocol.Decoder()
        self._expected: type[Reply] = Outcome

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
            raise Failure(Kind.ATTACH, message) from None
        except OSError:
            return None
        try:
            is_its_own = unix.peer(sock) == (pid, folder.uid)
        except OSError:  # macOS cannot name a peer that has hung up already
            is_its_own = False
        if not is_its_own:
            sock.close()
            return None
        return cls(sock, pid, folder)

    def ask(self, request: Request, deadline: float) -> Message:
        """Send a request, as this build's unless it names a version. Returns the first reply."""
        if isinstance(request, Question) and not request.version:
            request.version, request.build = protocol.VERSION, builds.current(self.folder)
        self._expected = request.REPLY
        try:
            self._sock.settimeout(_left(deadline))
            self._sock.sendall(request.encode(), unix.SEND_FLAGS)
        except OSError:  # it shows below, after whatever the server said before it
            pass
        return self.receive(deadline)

    def stop(self) -> None:
        """Ask for the evaluation to be stopped. Any thread may call this."""
        try:
            self._sock.send(Stop().encode(), unix.SEND_FLAGS)
        except OSError:
            pass

    def receive(self, deadline: float) -> Message:
        try:
            while (frame := self._decoder.next()) is None:
                self._sock.settimeout(_left(deadline))
                data = self._sock.recv(1 << 16)
                if not data:
                    return Closed()
                self._decoder.feed(data)
            return messages.read_reply(*frame, self._expected)
        except TimeoutError:
            return Silent()
        except (OSError, protocol.ProtocolError):
            return Closed()

    def withdraw(self) -> None:
        """From now on the server will run no code that it has not acknowledged already."""
        try:
            self._sock.shutdown(_socket.SHUT_WR)
        except OSError:
            pass

    def close(self) -> None:
        self._sock.close()


def _left(deadline: float) -> float | None:
    left = deadline - time.monotonic()
    return None if left > 1e6 else max(left, 0.05)
