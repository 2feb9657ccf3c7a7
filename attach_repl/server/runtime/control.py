"""What the lower layers need of an evaluation: to be stopped with it, and to tell its client."""

from __future__ import annotations

import _contextvars
import _thread

from .stopping import Stopper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    T = TypeVar("T")


class Control:
    """`Evaluation` derives from this. A plain one is for work that has no client to tell."""

    def __init__(self) -> None:
        self.stopper = Stopper()
        self.finished = False  # its client has the answer
        self.doing = "the evaluation"  # the subject of "... timed out"
        self.width = 0  # as in `Options`

    def note(self, text: str) -> None:
        """Tell the client something beside the answer. Any thread may call this."""

    def ask_to_wake_main(self) -> None:
        """Only the client can wake a main thread that sleeps, since that takes ptrace."""


# The evaluation that the calling thread or task works for.
current: _contextvars.ContextVar[Control | None] = _contextvars.ContextVar("control", default=None)


def note(text: str) -> None:
    if control := current.get():
        control.note(text)


def of_this_thread() -> Control | None:
    """The evaluation whose stop would be raised in the calling thread just now."""
    control = current.get()
    return control if control and control.stopper.thread == _thread.get_ident() else None


def shielded(function: Callable[..., T], *arguments: Any) -> T:
    """Call it so that a timeout cannot leave its work half done."""
    control = of_this_thread()
    return control.stopper.shielded(function, *arguments) if control else function(*arguments)
