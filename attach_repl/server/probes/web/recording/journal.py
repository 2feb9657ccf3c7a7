"""What a replay needs of each request, in files that all of the app's workers share.

Each request is one line of JSON, added by a single O_APPEND write, so the workers need no lock.
"""

from __future__ import annotations

import binascii
import json
import posix
import re
import time

from ....shared import saved, unix
from ..messages import HttpRequest, RawResponse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from .exchange import Exchange

FORMAT = 1
_FILE_BYTES = 8 << 20  # and the file before is kept too
_MOST_RESPONSE_BYTES = 32 << 10
_HEAD = re.compile(rb'\{"v": %d, "id": (\d+), "pid": (\d+), "time": ([\d.]+),' % FORMAT)


class Saved:
    """A request as its line has it. `queries` is a count, and `error` a line of text."""

    def __init__(self, line: bytes) -> None:
        fields: dict[str, Any] = json.loads(line)
        self.id: int = fields["id"]
        self.pid: int = fields["pid"]
        self.time: float = fields["time"]
        self.queries: int = fields["queries"]
        self.error: str | None = fields["error"]
        self.has_whole_body: bool = fields["whole"]
        self.request = HttpRequest(*fields["request"])
        self.request.body = binascii.a2b_base64(fields["body"])
        self.response = response = RawResponse()
        response.status, response.ms, response.size = fields["status"], fields["ms"], fields["size"]
        response.headers = list(map(tuple, fields["headers"]))
        response.body += binascii.a2b_base64(fields["content"])
        response.cut = fields["cut"] or len(response.body) < response.size


def line_of(exchange: Exchange) -> bytes:
    request, response, events = exchange.request, exchange.response, exchange.timeline
    failure = None
    if events.raised:
        failure = next((one for one in list(events.raised.values()) if one.is_reported), None)
    fields = {
        "v": FORMAT,
        "id": exchange.id,
        "pid": posix.getpid(),
        "time": events.time,
        "request": [request.method, request.scheme, request.path, request.query, request.headers],
        "whole": exchange.has_whole_body,
        "status": response.status,
        "headers": response.headers,
        "size": response.size,
        "cut": response.cut,
        "ms": response.ms,
        "queries": events.counts["sql"],
        "error": failure and f"{failure.type}: {failure.message}"[:500].removesuffix(": "),
    }
    content = response.body if len(response.body) <= _MOST_RESPONSE_BYTES else b""
    # Base64 needs no escaping, and the encoder would take longer over it than over all the rest.
    return b'%s, "body": "%s", "content": "%s"}\n' % (
        json.dumps(fields)[:-1].encode(),
        binascii.b2a_base64(exchange.body, newline=False),
        binascii.b2a_base64(content, newline=False),
    )


def _last_write(file: bytes) -> float:
    """A file goes a day after its first line, so it takes new ones for only a part of that."""
    return saved.begun(file) + saved.LONGEST / 2


class Journal:
    """Its writers raise OSError, as when a `detach` from another worker has removed the folder."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._file = b""  # the one that this process has last added to
        self._file_until = 0.0

    def create(self) -> None:
        saved.create(self._folder)

    def _files(self) -> list[bytes]:
        """Oldest first."""
        names = sorted(name for name in saved.names_in(self._folder) if name.endswith(b".jsonl"))
        return [b"%s/%s" % (self._folder, name) for name in names]

    @staticmethod
    def _append(path: bytes, data: bytes) -> int:
        """Returns where in the file the data ends."""
        fd = saved.open_file(path, posix.O_WRONLY | posix.O_APPEND)
        try:
            posix.write(fd, data)
            return posix.lseek(fd, 0, 1)
        finally:
            posix.close(fd)

    def new_id(self) -> int:
        """Each takes one byte of a file, so its place there is the same for no two."""
        return self._append(self._folder + b"/ids", b".")

    def add(self, exchange: Exchange) -> None:
        if time.time() > self._file_until:
            self._file = self._newest()
            self._file_until = _last_write(self._file)
        if self._append(self._file, line_of(exchange)) > _FILE_BYTES:
            self._file_until = 0

    def _newest(self) -> bytes:
        """A file with room. Its name has the time, by which it is removed a day later."""
        files = self._files()
        if files and time.time() < _last_write(files[-1]):
            if posix.stat(files[-1]).st_size <= _FILE_BYTES:
                return files[-1]
        for old in files[:-1]:
            unix.remove(old)
        return b"%s/requests-%d.jsonl" % (self._folder, time.time_ns())

    def read(self, wanted: Callable[[int, int, float], bool]) -> Iterator[Saved]:
        """Newest first, those whose id, pid and time are wanted. A damaged line is passed over."""
        for path in reversed(self._files()):
            for line in reversed(unix.read(path, 4 * _FILE_BYTES).split(b"\n")):
                head = _HEAD.match(line)
                if head and wanted(int(head[1]), int(head[2]), float(head[3])):
                    try:
                        yield Saved(line)
                    except (ValueError, KeyError, TypeError):
                        pass
