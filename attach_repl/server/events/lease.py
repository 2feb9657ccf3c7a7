"""What a probe leaves in the app is leased: it ends by itself, at detach, and in a forked child."""

from __future__ import annotations

import _thread
import posix
import time

from ..evaluate import capture
from ..probes import ProbeError
from ..runtime import changes, threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from ..runtime.stopping import Stopper

LONGEST = 24 * 3600
_open: dict[Lease, bool] = {}


def stopper() -> Stopper | None:
    """What can interrupt the calling thread, if it runs evaluated code."""
    output = capture.current.get()
    found = output.stopper if output else None
    return found if found and found.thread == _thread.get_ident() else None


def shielded(function: Callable[..., Any], *arguments: object) -> Any:
    """Call it so that a timeout cannot leave a change half made."""
    found = stopper()
    return found.shielded(function, *arguments) if found else function(*arguments)


def check_seconds(seconds: float) -> None:
    if type(seconds) not in (int, float) or not 0 < seconds <= LONGEST:
        raise ProbeError(f"seconds must be above 0 and at most {LONGEST}, not {seconds!r}.")


def held_lock() -> _thread.LockType:
    lock = _thread.allocate_lock()
    lock.acquire()
    return lock


class Lease:
    """Holds `changes` in place for `seconds`, then calls `at_end`.

    A thread of its own makes the changes, sleeps, and undoes them. No timeout is aimed at that
    thread, so none can leave a change half made.
    """

    def __init__(
        self, seconds: float, *held: changes.Shared, at_end: Callable[[], object] = lambda: None
    ) -> None:
        self._at_end = at_end
        self._deadline = time.monotonic() + seconds
        self._bell, self._begun, self._over = held_lock(), held_lock(), held_lock()
        self._failure: Exception | None = None
        changes.at_detach(_end_all)
        shielded(self._begin, held)

    def _begin(self, held: tuple[changes.Shared, ...]) -> None:
        threads.start(lambda: self._hold(held))
        self._begun.acquire()
        if self._failure:
            raise self._failure

    def _hold(self, held: tuple[changes.Shared, ...]) -> None:
        made = []
        try:
            try:
                for change in held:
                    change.__enter__()
                    made.append(change)
                _open[self] = True
            except Exception as error:
                self._failure = error
                return
            finally:
                self._begun.release()
            while left := self.left:
                self._bell.acquire(timeout=left)
            del _open[self]
            self._at_end()
        finally:
            for change in made:
                change.__exit__()
            self._over.release()

    @property
    def left(self) -> float:
        return max(0.0, self._deadline - time.monotonic()) if self in _open else 0.0

    def renew(self, seconds: float) -> None:
        """Never blocks, so a hook on one of the app's threads may call it."""
        self._deadline = time.monotonic() + seconds
        try:
            self._bell.release()
        except RuntimeError:  # it is ringing already
            pass

    def end(self) -> None:
        """Returns when the changes are undone."""
        self.renew(0)
        shielded(self._wait)

    def _wait(self) -> None:
        if self._over.acquire(timeout=2):
            self._over.release()


def _end_all() -> None:
    for lease in list(_open):
        lease.end()


def _after_fork() -> None:
    """The threads are gone, and the server's own hook has undone their changes."""
    for lease in list(_open):
        lease._over.release()
    while _open:
        try:
            _open.popitem()[0]._at_end()
        except Exception:  # CPython would print it in the app's log
            pass


class Changes(list["Callable[[], object]"]):
    """Makes the changes of an adapters' hook, all or none, and keeps what undoes each."""

    def __init__(self, undos: Iterable[Callable[[], object]]) -> None:
        try:
            self.extend(undos)
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        while self:
            self.pop()()


posix.register_at_fork(after_in_child=_after_fork)
