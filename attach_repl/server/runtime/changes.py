"""Changes to the app that last only as long as they are needed."""

from __future__ import annotations

import _thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Undo = Callable[[], object]

_at_detach: list[Undo] = []
_shared: list[Shared] = []


def at_detach(undo: Undo) -> None:
    """Have `detach` call `undo`, once, however often it is given."""
    if undo not in _at_detach:
        _at_detach.append(undo)


class Shared:
    """A change that is in place while any thread is inside this context.

    `install` makes the change and returns what undoes it.
    """

    def __init__(self, install: Callable[[], Undo]) -> None:
        self._install = install
        self._undo: Undo | None = None
        # By thread, so that one from before a detach counts for nothing.
        self._users: list[int] = []
        self._lock = _thread.allocate_lock()
        _shared.append(self)

    def __enter__(self) -> None:
        with self._lock:
            if self._undo is None:
                self._undo = self._install()
            self._users.append(_thread.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if _thread.get_ident() in self._users:
                self._users.remove(_thread.get_ident())
            if not self._users:
                self._remove()

    def _remove(self) -> None:
        undo, self._undo = self._undo, None
        if undo is not None:
            undo()


def undo_all() -> None:
    while _at_detach:
        try:
            _at_detach.pop()()
        except Exception:  # one failure must not leave the rest in place
            pass
    drop_shared()


def drop_shared(but: Shared | None = None) -> None:
    """Undo every shared change, in use or not. After a fork its users and lock holders are gone."""
    for shared in _shared:
        if shared is not but:
            shared._lock, shared._users = _thread.allocate_lock(), []
            shared._remove()
