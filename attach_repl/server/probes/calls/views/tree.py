"""A timeline's rows as an indented tree that fits a given number of lines.

Repeats among siblings fold into one node, and their children fold with them. Then nodes are chosen
by importance, each with its ancestors: first what went wrong, then what took the time.
"""

from __future__ import annotations

from ....shared.text import cut
from ...results import cell, terminal_width
from ..sql import N_PLUS_ONE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ...results import Row

_FOLD = 3  # the fewest repeats that are folded
_MOST_INDENT = 12
_LONGEST_PATH = 12  # of a longer chain of ancestors, only the two ends are shown
_ALARMING = {"WARNING", "ERROR", "CRITICAL"}


class _Node:
    def __init__(self, rows: list[Row], parent: _Node | None) -> None:
        self.rows, self.parent = rows, parent
        self.ms: float = sum(row["ms"] for row in rows)
        self.children: list[_Node] = []
        self.is_shown = False

    def ancestors(self) -> Iterator[_Node]:
        node = self.parent
        while node is not None and node.parent is not None:
            yield node
            node = node.parent

    @property
    def own_ms(self) -> float:
        return max(self.ms - sum(child.ms for child in self.children), 0)

    @property
    def is_n_plus_one(self) -> bool:
        first = self.rows[0]
        return first["kind"] == "sql" and len(self.rows) >= N_PLUS_ONE and first._can_be_n_plus_one

    def alarm(self) -> int:
        """How surely something went wrong here."""
        first = self.rows[0]
        if first["kind"] == "error":
            return 2 if first["caught_at"] else 3
        failed = first["kind"] in ("sql", "http") and first["error"]
        unusual = first.get("level") in _ALARMING or (first.get("status") or 0) >= 300
        return 1 if failed or unusual or self.is_n_plus_one else 0


def _grow(rows: Sequence[Row], total: float | None) -> list[_Node]:
    """Every node, the root first."""
    known = {row["id"] for row in rows}
    below: dict[int | None, list[Row]] = {}
    for row in rows:
        below.setdefault(row["parent"] if row["parent"] in known else None, []).append(row)
    root = _Node([], None)
    root.ms = total or 0
    nodes = [root]
    for node in nodes:
        ids = [row["id"] for row in node.rows] or [None]
        alike: dict[object, list[Row]] = {}
        for row in (child for one in ids for child in below.get(one, ())):
            alike.setdefault(row._like, []).append(row)
        for group in alike.values():
            folds = len(group) >= _FOLD or len(node.rows) > 1
            parts = [group] if folds else [[row] for row in group]
            node.children += [_Node(part, node) for part in parts]
        node.children.sort(key=lambda child: child.rows[0]["id"])
        nodes += node.children
    return nodes


def _choose(nodes: list[_Node], most_lines: int) -> None:
    """At most half of the lines go to alarms, so that the time always has its share."""
    alarms = sorted((one for one in nodes if one.alarm()), key=lambda one: -one.alarm())
    by_time = sorted(nodes, key=lambda one: -one.own_ms)
    used = 0
    for candidates, limit in (
        (alarms, most_lines // 2),
        (by_time[:5], most_lines),
        (alarms, most_lines * 3 // 4),
    ):
        used = _show(candidates, used, limit)
    _show(sorted(nodes, key=lambda one: -one.ms), used, most_lines)


def _show(candidates: list[_Node], used: int, limit: int) -> int:
    for node in candidates:
        if used >= limit:
            break
        if node.is_shown:
            continue
        path = [node, *node.ancestors()]
        if len(path) > _LONGEST_PATH:
            path[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = []
        new = [one for one in path if not one.is_shown]
        if used + len(new) <= limit:
            used += len(new)
            for one in new:
                one.is_shown = True
    return used


def lay_out(rows: Sequence[Row], most_lines: int, total: float | None) -> tuple[list[str], bool]:
    """The lines, and whether any event is folded or left out. `total` is the time to explain."""
    root, *nodes = _grow(rows, total)
    outside = []
    if total and root.own_ms >= total / 20:
        outside = [f"{root.own_ms:9.1f}  outside the project's functions"]
    _choose(nodes, max(most_lines - len(outside) - 1, 1))
    lines = []
    waiting = [(child, 0) for child in reversed(root.children)]
    while waiting:
        node, depth = waiting.pop()
        if node.is_shown:
            lines.append(_line(node, depth))
            depth += 1
        waiting += [(child, depth) for child in reversed(node.children)]
    heading = [f"{'ms':>9}"] if lines else ["no events"]
    return [*heading, *lines, *outside], len(lines) < len(rows)


def _line(node: _Node, depth: int) -> str:
    first, count = node.rows[0], len(node.rows)
    is_line = first["kind"] == "line"
    shown = node.rows[-1] if is_line else first  # a loop's last values
    before = f"{count:,} x " if count > 1 and not is_line else ""
    if node.is_n_plus_one:
        before = f"N+1: {before}"
    hidden = [child for child in node.children if not child.is_shown]
    after = [first["at"]] if first["at"] and not is_line else []
    if is_line and count > 1:
        after.append(f"({count:,} times)")
    if node.children and first["kind"] != "sampled" and node.own_ms >= max(5, node.ms / 4):
        after.append(f"({node.own_ms:.0f} ms itself)")
    if hidden or (count > 1 and node.children):
        more = sum(len(child.rows) for child in hidden)
        slowest = max(node.rows, key=lambda row: row["ms"])
        after.append(f"#{slowest['id']}" + (f" +{more:,}" if more else ""))
    ms = "" if first["kind"] in ("log", "error", "status") else f"{node.ms:.1f}"
    start = f"{ms:>9}  {'  ' * min(depth, _MOST_INDENT)}{before}"
    end = "".join(f"  {part}" for part in after)
    width = max((terminal_width() or 200) - len(start) - len(end), 30)
    return start + cut(cell(shown["text"], 1000), width) + end
