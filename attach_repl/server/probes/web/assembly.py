"""`probe.routes` and `probe.middleware`: the app as it was really assembled."""

from __future__ import annotations

from ... import adapters
from ...adapters import support
from ...adapters.nesting import middleware_from
from ...inspect import source
from ...inspect.errors import ProbeError
from ...inspect.frames import place
from ...inspect.wrappers import layers, location, true_name
from ...shared.text import counted
from ..results import Row, Table
from .gateways import served_apps

TYPE_CHECKING = False
if TYPE_CHECKING:
    pass

_NO_APP = f"needs {support.FOR_ROUTES}, and found none."


def _located(one: object, files: source.Files) -> tuple[str | None, str | None]:
    if one is None:
        return None, None
    file, line = location(one, files)
    return true_name(one), file and place(file, line)


def routes(match: str = "") -> Table:
    """Each URL pattern, in the app's order, with the view behind its decorators.

    Each row has methods (none means any), path, name, view and at; `.function` is the live view.
    `match` keeps the rows that have that text in their path, name or view.
    """
    found = adapters.collect(lambda adapter: adapter.routes())
    if not found and not adapters.applications():
        raise ProbeError(f"probe.routes {_NO_APP}")
    rows = []
    files = source.Files()
    for methods, path, name, function in found:
        view, at = _located(function and layers(function)[-1], files)
        verbs = set(methods or ())
        verbs -= {"HEAD"} if "GET" in verbs else set()
        row = Row(methods=sorted(verbs), path=path, name=name and str(name), view=view, at=at)
        if any(match.lower() in (row[key] or "").lower() for key in ("path", "name", "view")):
            rows.append(row.live(function=function))
    title = counted(len(rows), "route") + (f" of {len(found):,}" if match else "")
    return Table(title, "methods path view at", rows)


def middleware() -> Table:
    """What a request passes through, outermost first, read from the live objects.

    Each row has kind, name and at; `.object` is the live middleware. Flask's before, after and
    teardown functions follow, in the order in which they run.
    """
    applications = adapters.applications()
    if not applications:
        raise ProbeError(f"probe.middleware {_NO_APP}")
    found: list[tuple[str, object]] = [
        ("around the app", layer)
        for served in served_apps()
        for layer in middleware_from(served, lambda one: any(one is core for core in applications))
    ]
    rows = []
    files = source.Files()
    for kind, layer in found + adapters.collect(lambda adapter: adapter.middleware()):
        # A middleware may be made with `wraps` of the next one, so only a hook is unwrapped.
        hook = kind not in ("middleware", "around the app")
        name, at = _located(layers(layer)[-1 if hook else 0], files)
        rows.append(Row(kind=kind, name=name, at=at).live(object=layer))
    return Table(f"{counted(len(rows), 'layer')}, outermost first", "kind name at", rows)
