"""The interface of a way in, and what we must know of a process to choose one."""

from __future__ import annotations

from abc import ABC, abstractmethod

from .files import Bootstrap

TYPE_CHECKING = False  # importing `typing` would slow each first call
if TYPE_CHECKING:
    from typing import Protocol
else:
    Protocol = object


class App(Protocol):
    """A process as seen from outside. `target.process.Process` is one."""

    @property
    def pid(self) -> int: ...

    @property
    def uid(self) -> int: ...

    @property
    def exe(self) -> str: ...

    @property
    def python(self) -> str:
        """Its version as far as file names tell: "3.14t", "pypy", "?", or empty for no Python."""

    @property
    def prefix(self) -> str:
        """The folder of its Python environment. Empty if that cannot be told."""

    @property
    def launched(self) -> float:
        """When its interpreter started, in Unix seconds."""

    @property
    def is_fork(self) -> bool: ...

    def is_running(self) -> bool: ...


class Way(ABC):
    """One way to make a process run a bootstrap. Making one does nothing to the process."""

    summary: str  # a sentence for `doctor`
    fails_if_idle = ""  # the failure's message, for a way that reaches only a busy main thread

    @abstractmethod
    def deliver(self, bootstrap: Bootstrap, deadline: float) -> str:
        """Have the process run `bootstrap`, and return its first report. Raises Failure."""

    def obstacle(self, is_busy: bool) -> str:
        """Why `deliver` would wait in vain just now, if looking can tell. It only looks."""
        return "" if is_busy else self.fails_if_idle

    @abstractmethod
    def interrupt_wait(self) -> None:
        """Have the main thread, if it waits, make its pending calls now, if this way can."""


class Closed(Exception):
    """This way in is closed, and nothing has been done to the process. The message says why."""


class Denied(Closed):
    """Closed because the system denies us ptrace. `advice.denied` finds out what does."""
