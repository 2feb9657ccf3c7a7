"""What probes return: plain data that prints as a table, with the live objects riding along."""

from __future__ import annotations

from ..shared.text import cut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

_ROWS = 100
_CELL = 100


class Row(dict[str, "Any"]):
    """`row["name"]` is plain data. `row.name` is the same, or the live object behind it."""

    __module__ = "probe"

    def live(self, **objects: object) -> Row:
        vars(self).update(objects)
        return self

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"no {name!r} here; there are {', '.join({**self, **vars(self)})}")

    def __dir__(self) -> list[str]:
        return [*self, *vars(self)]


class Table(list["Any"]):
    """A list of rows, under a title."""

    __module__ = "probe"

    def __init__(
        self, title: str, columns: str, rows: Iterable[Row] = (), notes: Iterable[str] = ()
    ) -> None:
        super().__init__(rows)
        self.title, self.columns, self.notes = title, columns, list(notes)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if isinstance(index, slice):
            return Table(f"{len(found)} of {self.title}", self.columns, found)
        return found

    def __repr__(self) -> str:
        return "\n".join([self.title, *lay_out(self.columns, self), *self.notes])


def lay_out(columns: str, rows: Sequence[Any], total: int | None = None) -> list[str]:
    """The lines of a table. A column with nothing in it is left out."""
    shown = list.__getitem__(rows, slice(_ROWS)) if isinstance(rows, list) else rows[:_ROWS]
    cells = [[name, *(cell(row.get(name)) for row in shown)] for name in columns.split()]
    cells = [column for column in cells if any(column[1:])]
    widths = [max(map(len, column)) for column in cells]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in zip(*cells, strict=True)]
    more = (len(rows) if total is None else total) - len(shown)
    return [*lines, f"... {more:,} more"] if more > 0 else lines


def cell(value: object, width: int = _CELL) -> str:
    if value is None or value is False:
        return ""
    if type(value) is list:
        value = ",".join(map(str, value))
    return cut(" ".join(("yes" if value is True else str(value)).splitlines()), width)
