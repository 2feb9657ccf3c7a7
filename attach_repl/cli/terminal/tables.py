"""Tables that fit the terminal."""

from __future__ import annotations

import textwrap

from ...server.shared.text import cut
from . import output


def width(fd: int = 1) -> int:
    return output.width(fd) or 80


def one_line(text: str) -> str:
    """Commands and code are not ours: none of their control characters may reach the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def wrap(text: str) -> str:
    return textwrap.fill(text, width(), break_long_words=False, break_on_hyphens=False)


def lines(head: list[str], rows: list[list[str]], keep_end: bool = False) -> list[str]:
    """The header and one line for each row. The last column is cut to fit."""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)][:-1]
    last = max(width() - sum(widths) - 2 * len(widths), 12)
    laid = [
        "  ".join([*map(str.ljust, row, widths), cut(row[-1], last, keep_end=keep_end)]).rstrip()
        for row in [head, *rows]
    ]
    return [output.paint(laid[0], output.BOLD), *laid[1:]]
