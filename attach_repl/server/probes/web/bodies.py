"""A body as text, and what of it is worth printing."""

from __future__ import annotations

import re
import zlib

from ...inspect import app
from ...shared.text import cut
from ..results import masked

_SHOWN = 1000
_MOST_UNPACKED = 10 << 20
_MOST_PARSED = 500_000
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32  # told apart by their headers


def unpacked(content: bytes, encoding: str) -> bytes:
    """Without its Content-Encoding, where we can take that off."""
    try:
        if encoding in ("gzip", "deflate"):
            return zlib.decompressobj(_GZIP_OR_ZLIB).decompress(content, _MOST_UNPACKED)
        for name in {"br": ["brotli"], "zstd": ["compression.zstd", "zstandard"]}.get(encoding, ()):
            if library := app.loaded(name):  # with which the app has packed it
                return bytes(library.decompress(content))
    except Exception:  # each library has its own error for a body that is not whole
        pass
    return content


def as_text(content: bytes, content_type: str) -> str:
    charset = re.search(r"charset=([\w-]+)", content_type)
    try:
        return content.decode(charset[1] if charset else "utf-8")
    except (ValueError, LookupError):
        return content.decode("utf-8", "replace")


def summary(body: str, content_type: str) -> list[str]:
    """The lines to print for it."""
    head = body[:_SHOWN]
    if "\ufffd" in head or "\0" in head:
        return ["(binary: .content has the bytes)"]
    if "html" in content_type and re.search(r"(?i)<(html|head|body|!doctype)", head):
        return [*_page(body), "(the page's text; .body has its HTML)"]
    more = "... (.body has all of it)" if len(body) > _SHOWN else ""
    return (masked(head).rstrip() + more).replace("\r\n", "\n").split("\n") if body else []


def _page(source: str) -> list[str]:
    """Its title, and the text of its `<main>`, else of all of it."""
    from html.parser import HTMLParser

    unseen = ("script", "style", "svg", "template", "noscript")
    depth = dict.fromkeys((*unseen, "title", "main"), 0)
    texts: dict[str, list[str]] = {"title": [], "main": [], "rest": []}

    class Reader(HTMLParser):
        def handle_starttag(self, tag: str, attrs: object) -> None:
            if tag in depth:
                depth[tag] += 1

        def handle_endtag(self, tag: str) -> None:
            if depth.get(tag):
                depth[tag] -= 1

        def handle_data(self, data: str) -> None:
            if not any(map(depth.get, unseen)):
                texts[next(filter(depth.get, ("title", "main")), "rest")] += data.split()

    Reader().feed(source[:_MOST_PARSED])
    title, text = " ".join(texts["title"]), " ".join(texts["main"] or texts["rest"])
    lines = [f"title: {cut(title, 200)}"] if title else []
    return [*lines, cut(text, _SHOWN)] if text else lines
