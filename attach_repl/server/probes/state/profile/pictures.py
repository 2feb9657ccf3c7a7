"""A profile as a file: a flame graph that needs only a browser, or speedscope's format."""

from __future__ import annotations

import html
import json

from ....shared.text import escaped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Place = tuple[str, str, int, bool]  # function, file, line, and is it the project's?
    Sample = tuple[str, list[Place], float]  # state, stack (outermost first), seconds

_STATES = ("running", "waiting")
_ROW = 18  # pixels
_NARROWEST = 0.05  # percent of the width
# By state, and by whether it is the project's.
_COLOURS = {
    ("running", True): "#f4a259",
    ("running", False): "#f1dfc4",
    ("waiting", True): "#8ab8e0",
    ("waiting", False): "#d7e4ee",
}
_STYLE = "text{font:12px monospace;pointer-events:none} svg svg{cursor:pointer} rect{stroke:#fff}"
# A click stretches that box, and the others of its graph with it, to the whole width.
_SCRIPT = """
for (const graph of document.querySelectorAll("g")) graph.onclick = event => {
  const chosen = event.target.closest("svg").dataset;
  for (const box of graph.querySelectorAll("svg")) {
    const left = Math.max((box.dataset.x - chosen.x) / chosen.width, 0);
    const right = Math.min((+box.dataset.x + +box.dataset.width - chosen.x) / chosen.width, 1);
    box.setAttribute("x", 100 * left + "%");
    box.setAttribute("width", 100 * Math.max(right - left, 0) + "%");
  }
};
"""


class _Box:
    def __init__(self) -> None:
        self.seconds = 0.0
        self.children: dict[Place, _Box] = {}


def _tree(samples: list[Sample], state: str) -> _Box:
    root = _Box()
    for _, stack, seconds in (one for one in samples if one[0] == state):
        box = root
        box.seconds += seconds
        for place in stack:
            box = box.children.setdefault(place, _Box())
            box.seconds += seconds
    return root


def _laid_out(root: _Box, state: str) -> Iterator[tuple[int, float, float, str, bool]]:
    """Each box's depth, left edge and width in percent, label, and whether it is the project's."""
    waiting = [(root, 0, 0.0, state, False)]
    while waiting:
        box, depth, left, label, is_projects = waiting.pop()
        width = 100 * box.seconds / root.seconds
        if width >= _NARROWEST:
            yield depth, left, width, f"{label}: {box.seconds:.2f} s, {width:.1f}%", is_projects
            for (name, file, line, own), child in sorted(box.children.items()):
                waiting.append((child, depth + 1, left, f"{name} ({file}:{line})", own))
                left += 100 * child.seconds / root.seconds


def _text(text: str) -> str:
    """XML has no way to write a control character, or these two."""
    return html.escape(escaped(text).replace("\ufffe", "?").replace("\uffff", "?"))


def flame_graph(title: str, samples: list[Sample]) -> str:
    """One graph for each state, with the callers on top."""
    hint = "The project's code is darker. Click a box to zoom in, and the top one to zoom out."
    parts, top = [f'<text x="4" y="16">{_text(title)}. {hint}</text>'], 2 * _ROW
    for state in _STATES:
        root = _tree(samples, state)
        boxes = list(_laid_out(root, state)) if root.seconds else []
        parts.append("<g>")
        parts += (
            f'<svg x="{left:.4f}%" y="{top + depth * _ROW}" width="{width:.4f}%" height="{_ROW}" '
            f'data-x="{left:.4f}" data-width="{width:.4f}"><title>{_text(label)}</title>'
            f'<rect width="100%" height="100%" fill="{_COLOURS[state, is_projects]}"/>'
            f'<text x="3" y="13">{_text(label)}</text></svg>'
            for depth, left, width, label, is_projects in boxes
        )
        parts.append("</g>")
        top += (max((box[0] for box in boxes), default=-2) + 2) * _ROW
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{top}">'
    return "\n".join(
        [head, f"<style>{_STYLE}</style>", *parts, f"<script>{_SCRIPT}</script>", "</svg>\n"]
    )


def speedscope(samples: list[Sample]) -> str:
    numbers: dict[Place, int] = {}
    profiles = []
    for state in _STATES:
        if mine := [one for one in samples if one[0] == state]:
            weights = [seconds for _, _, seconds in mine]
            stacks = [[numbers.setdefault(p, len(numbers)) for p in stack] for _, stack, _ in mine]
            extent = {"unit": "seconds", "startValue": 0, "endValue": sum(weights)}
            profiles.append(
                {"type": "sampled", "name": state, **extent, "samples": stacks, "weights": weights}
            )
    frames = [{"name": name, "file": file, "line": line} for name, file, line, _ in numbers]
    schema = "https://www.speedscope.app/file-format-schema.json"
    return json.dumps({"$schema": schema, "shared": {"frames": frames}, "profiles": profiles})
