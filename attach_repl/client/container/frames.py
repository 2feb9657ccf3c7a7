"""What travels through the `exec` between the host and the relay in a container.

A frame is one byte for its kind, a 4-byte big-endian size, and that many bytes. The host sends
`marshal` data, which the relay reads without an import. The relay sends JSON, because the host
must not trust a container with more than that.
"""

from __future__ import annotations

# These are control characters, so that an engine's error message is never taken for a frame.
DATA = 1  # both ways: bytes to or from the app's socket
CLOSED = 2  # both ways: that socket has been closed, or is to be
CALL = 3  # to the relay: the name of one of its methods, and the arguments
REPLY = 4  # to the host: {"value": ...}, or a failure's "kind", "message" and "no_match"
WANTED = 5  # to the host, from the stub: our package is not in the container yet

MARSHAL_FORMAT = 2  # every supported Python reads it
_HEADER = 5


class NoFrame(Exception):
    """The bytes do not come from our other end."""


def pack(kind: int, body: bytes = b"") -> bytes:
    return bytes([kind]) + len(body).to_bytes(4, "big") + body


def take(unread: bytearray) -> tuple[int, bytes] | None:
    """Remove the first frame from `unread`, if all of it is there."""
    if unread and not DATA <= unread[0] <= WANTED:
        raise NoFrame
    end = _HEADER + int.from_bytes(unread[1:_HEADER], "big")
    if len(unread) < end:
        return None
    frame = unread[0], bytes(unread[_HEADER:end])
    del unread[:end]
    return frame
