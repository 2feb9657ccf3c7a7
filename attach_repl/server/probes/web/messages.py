"""The request that `probe.request` sends, and the response that it returns. No I/O."""

from __future__ import annotations

import json
import re
from urllib.parse import quote, urlencode, urlsplit

from ...adapters import support
from ...inspect.errors import ProbeError
from ...shared.text import cut
from ..results import Row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

    from ..calls.failures import Failure
    from ..calls.sql import Queries

_METHOD = "(?P<method>GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)"
_FORMS = (
    r"^(?P<url>(?:/|https?://).*)$",
    rf"\b{_METHOD} +(?P<url>(?:/|https?://).*?) HTTP/\d",  # an access log
    rf"\b{_METHOD} +\"?(?P<url>(?:/|https?://)[^\s\"]*)",
    *support.LOG_LINES,
)
_SAFE = "/?:@!$&'()*+,;=%[]"
_BODY_AS_DATA = 4000
_BODY_SHOWN = 1000


class HttpRequest:
    """An adapter's `prepare` may change it. Header names are in lower case."""

    def __init__(
        self, line: str, method: str | None, document: Any, data: Any, headers: Any, user: object
    ) -> None:
        logged, address = _parse(line)
        url = urlsplit(f"//{address}" if address.startswith("/") else address)
        self.scheme = url.scheme or "http"
        self.path, self.query = quote(url.path or "/", _SAFE), quote(url.query, _SAFE)
        self.user = user
        self.headers = {"accept": "*/*", "user-agent": "attach-repl"}
        if url.netloc:
            self.headers["host"] = url.netloc
        if document is not None and data is not None:
            raise ProbeError("a request has one body: give json= or data=, not both.")
        if document is not None:
            data, self.headers["content-type"] = json.dumps(document), "application/json"
        elif data is not None and not isinstance(data, (str, bytes)):
            data = urlencode(data, doseq=True)
            self.headers["content-type"] = "application/x-www-form-urlencoded"
        self.body: bytes = data.encode() if isinstance(data, str) else data or b""
        if data is not None:
            self.headers["content-length"] = str(len(self.body))
        self.method = (method or logged or ("GET" if data is None else "POST")).upper()
        self.headers.update((name.lower(), str(text)) for name, text in dict(headers or {}).items())

    def __str__(self) -> str:
        return f"{self.method} {self.path}{self.query and '?'}{self.query}"


def _parse(line: str) -> tuple[str | None, str]:
    if not isinstance(line, str):
        raise ProbeError(f"probe.request takes a path or a log line, not a {type(line).__name__}.")
    line = re.sub(r"\x1b\[[\d;]*m", "", line).strip()
    for form in _FORMS:
        if found := re.search(form, line):
            return found.groupdict().get("method"), found["url"]
    raise ProbeError(
        f"{cut(line, 200)!r} is neither a path, which starts with /, nor a log line that has one."
    )


class RawResponse:
    """What the app sends back, as it comes."""

    MOST = 10 << 20
    STREAM_SECONDS = 2

    def __init__(self) -> None:
        self.status = 0
        self.headers: list[tuple[str, str]] = []
        self.body = bytearray()
        self.cut = False

    def write(self, data: bytes) -> None:
        self.cut |= len(self.body) + len(data) > self.MOST
        self.body += data[: self.MOST - len(self.body)]

    @property
    def is_endless(self) -> bool:
        return any(text.startswith("text/event-stream") for _, text in self.headers)


class Response(Row):
    """The items are plain data, with a long body cut. `.body`, `.json` and `.content` are whole."""

    __module__ = "probe"

    def __init__(
        self,
        request: HttpRequest,
        raw: RawResponse,
        ms: float,
        queries: Queries,
        error: Failure | None,
    ) -> None:
        headers: dict[str, str] = {}
        for name, text in raw.headers:
            name = name.lower()
            between = "\n" if name == "set-cookie" else ", "
            headers[name] = headers[name] + between + text if name in headers else text
        content = b"" if request.method == "HEAD" else bytes(raw.body)
        kind = headers.get("content-type", "")
        charset = re.search(r"charset=([\w-]+)", kind)
        try:
            body = content.decode(charset[1] if charset else "utf-8")
        except (ValueError, LookupError):
            body = content.decode("utf-8", "replace")
        try:
            document = json.loads(body) if "json" in kind else None
        except ValueError:
            document = None
        super().__init__(
            request=str(request),
            status=raw.status,
            headers=headers,
            body=cut(body, _BODY_AS_DATA),
            json=document if len(body) <= _BODY_AS_DATA else None,
            size=len(content),
            complete=not raw.cut,
            ms=round(ms, 3),
            queries=queries,
            error=error,
        )
        self.live(body=body, json=document, content=content)

    def __await__(self) -> Generator[None, None, Response]:
        """So that `await probe.request(...)` works in any app."""
        yield from ()
        return self

    def __repr__(self) -> str:
        size = f"{self.size:,} bytes" + ("" if self.complete else " before it was cut off")
        lines = [f"{self.status} for {cut(self.request, 200)}: {size} in {self.ms:.1f} ms"]
        lines += [cut(f"{name}: {text}", 200) for name, text in list(self.headers.items())[:30]]
        if self.error and "html" in self.headers.get("content-type", ""):
            pass  # an error page says less than the exception, at far greater length
        elif "\ufffd" in self.body[:_BODY_SHOWN] or "\0" in self.body[:_BODY_SHOWN]:
            lines += ["", "(binary: .content has the bytes)"]
        elif len(self.body) > _BODY_SHOWN:
            lines += ["", f"{self.body[:_BODY_SHOWN]}... (.body has all of it)"]
        elif self.body:
            lines += ["", self.body.rstrip()]
        for part in filter(None, (self.queries, self.error)):
            lines += ["", repr(part)]
        return "\n".join(lines)
