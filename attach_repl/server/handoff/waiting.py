"""Work that a session's thread hands to one of the app's threads, and waits for."""

from __future__ import annotations

import _thread
import time

from ..runtime import threads
from ..runtime.stopping import Stopped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..evaluate.evaluation import Evaluation

_PATIENCE = 1.0


class Errand:
    def __init__(self) -> None:
        self.value: object = None
        self.error: BaseException | None = None
        self._claim = _thread.allocate_lock()
        self._done = _thread.allocate_lock()
        self._done.acquire()

    def claim(self) -> bool:
        """True once: for the app's thread to begin, or for ours to call it off."""
        return self._claim.acquire(False)

    def finish(self) -> None:
        self._done.release()

    def wait(
        self, evaluation: Evaluation, place: str, ident: int, meanwhile: Callable[[bool], None]
    ) -> object:
        """`meanwhile` is called now and then, with whether the errand has begun."""
        complain_at: float | None = time.monotonic() + _PATIENCE
        while not self._done.acquire(timeout=0.02):
            if evaluation.stopper.reason and self.claim():
                evaluation.doing = (
                    f"no code ran: {place} is blocked at {threads.where(ident)}. The wait"
                )
                raise Stopped
            begun = self._claim.locked()
            if not begun and complain_at is not None and time.monotonic() > complain_at:
                evaluation.note(f"waiting for {place}, which is blocked at {threads.where(ident)}.")
                complain_at = None
            meanwhile(begun)
        if self.error is not None:
            raise self.error
        return self.value
