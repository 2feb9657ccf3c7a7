"""An exception of a request, as `probe.request` and `probe.errors` both catch and show it."""

from __future__ import annotations

import _contextvars
import time

from ... import adapters
from ...inspect import source, tracebacks
from ...inspect.frames import is_apps, place
from ...inspect.values import show, snapshot
from ...runtime import faults
from ...runtime.changes import Changes, Shared
from ...shared.text import cut, indented
from ..results import Row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_LOCALS = 30
_FRAMES = 10


class Caught:
    """Made on the app's thread, so it does little. It keeps the traceback, which a framework may
    drop from an exception that it handles."""

    def __init__(self, error: BaseException, request: str) -> None:
        self.error, self.traceback, self.request = error, error.__traceback__, cut(request, 2000)
        self.time = time.time()
        self._failure: Failure | None = None

    def describe(self) -> Failure:
        self._failure = self._failure or Failure(self)
        return self._failure

    def let_go(self) -> None:
        """Keep only the description."""
        if self.traceback is not None:
            row = self.describe()
            row.live(exception=None, frames=[], locals=row["locals"])
            self.error, self.traceback = Exception(), None


# Set in a request that a probe made, to take its exceptions. The others are real requests'.
probing: _contextvars.ContextVar[list[Caught] | None]
probing = _contextvars.ContextVar("probing", default=None)
listeners: list[Callable[[Caught], None]] = []


def _report(error: BaseException, request: str) -> None:
    if error.__traceback__ is None:  # a framework's stand-in for the real one
        return
    with faults.contained("recording an exception"):  # the app is handling one of its own
        if (own := probing.get()) is None:
            for listener in listeners:
                listener(Caught(error, request))
        elif not own:
            own.append(Caught(error, request))


def _install(changes: Changes) -> None:
    adapters.collect(lambda adapter: adapter.catch_errors(_report, changes))


catching = Shared(_install)


class Failure(Row):
    """`.exception`, `.frames` (the app's, outermost first) and `.locals` are live."""

    __module__ = "probe"

    def __init__(self, caught: Caught) -> None:
        error = caught.error
        if error.__traceback__ is None:
            error.__traceback__ = caught.traceback
        every = tracebacks.frames(caught.traceback)
        apps = [one for one in every if is_apps(one[0])] or every[-1:]
        variables: dict[str, Any] = dict(apps[-1][0].f_locals) if apps else {}
        shown = list(variables.items())[:_LOCALS]
        told = tracebacks.describe(error, 5000)
        super().__init__(
            time=time.strftime("%H:%M:%S", time.localtime(caught.time)),
            request=caught.request,
            type=told.error_type,
            message=told.message,
            at=place(apps[-1][0].f_code.co_filename, apps[-1][1]) if apps else None,
            locals={str(name): snapshot(value, 200) for name, value in shown},
            traceback=told.traceback,
        )
        lines = [cut(f"{self['type']}: {self['message']}", 500)]
        files = source.Files()
        for frame, line in apps[-_FRAMES:]:
            lines += _frame_lines(frame, line, files)
        lines += indented((f"{name} = {show(value, 100)}" for name, value in shown), "      ")
        if every and every[-1] != apps[-1]:
            lines += _frame_lines(*every[-1], files)
        if earlier := error.__cause__ or (not error.__suppress_context__ and error.__context__):
            lines.append(f"  after {show(earlier)}")
        frames = [frame for frame, _ in apps]
        self.live(exception=error, frames=frames, locals=variables, _text="\n".join(lines))

    def __repr__(self) -> str:
        return str(self._text)


def _frame_lines(frame: FrameType, line: int, files: source.Files) -> list[str]:
    code = frame.f_code
    text = files.line(code.co_filename, line, frame.f_builtins)
    return [f"  {place(code.co_filename, line)} in {code.co_name}", f"    {cut(text, 200)}"]
