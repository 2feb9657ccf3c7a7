"""Fit text into the room that a reader has."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MARK = "..."
_COUNTED_MARK = len("... 1,000,000,000,000,000 more characters")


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
