"""Walk WSGI or ASGI middleware, each of which holds the next application."""

from __future__ import annotations

from ..inspect.attributes import stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_INNER = ("app", "application", "wsgi_app", "asgi_app", "wsgi")
_DEEPEST = 100


def middleware_from(outer: object, is_core: Callable[[object], bool]) -> Iterator[object]:
    """From `outer` inward, up to the first that `is_core` accepts."""
    for _ in range(_DEEPEST):
        if outer is None or is_core(outer):
            return
        yield outer
        inside = stored(outer)
        outer = next((inside[name] for name in _INNER if callable(inside.get(name))), None)
