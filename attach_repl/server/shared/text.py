"""Fit text into the room that a reader has."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MARK = "..."
_COUNTED_MARK = len("... 1,000,000,000,000,000 more characters")
# What a terminal obeys instead of showing: C0 but for tab and newline, DEL, C1, and the marks that
# change the direction of writing.
_CONTROLS = (
    *range(9),
    *range(11, 32),
    *range(127, 160),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
)
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS}


def escaped(text: str) -> str:
    """With each control character written as in a Python string. Newlines and tabs stay."""
    return text.translate(_ESCAPES)


def cut(text: str, width: int, *, keep_end: bool = False, count: bool = False) -> str:
    """At most `width` characters, with a mark where some were left out.

    With `count`, the mark says how many, if there is room for that.
    """
    if len(text) <= width:
        return text
    if count and width > _COUNTED_MARK:
        kept = width - _COUNTED_MARK
        return f"{text[:kept]}... {len(text) - kept:,} more characters"
    kept, mark = max(width - len(_MARK), 0), _MARK[: max(width, 0)]
    return mark + text[len(text) - kept :] if keep_end else text[:kept] + mark


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def indented(lines: Iterable[str], margin: str = "  ") -> list[str]:
    return [(margin + line).rstrip() for line in lines]
