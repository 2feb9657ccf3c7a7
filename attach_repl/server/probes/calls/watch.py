"""`probe.watch`: the next real calls of a function."""

from __future__ import annotations

import _thread
import itertools
import sys
import time

from ...events import calls, recording
from ...inspect import app, codeflags
from ...inspect.attributes import Function
from ...inspect.errors import ProbeError
from ...inspect.frames import app_line, place
from ...inspect.values import show, snapshot
from ...inspect.wrappers import function_of, layers, parameters, true_name
from ...runtime import control, threads
from ...runtime.changes import Changes
from ...shared.text import counted
from ..results import Row, lay_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_MOST_CALLS = 1000
_MOST_WATCHES = 20
_OUTCOME = ("result", "error", "ms")

_watches: dict[int, Watch] = {}  # by id, until they expire


class _Recorder(calls.Listener):
    """Fills a watch, on the app's threads."""

    def __init__(self, watch: Watch, function: Function, when: object) -> None:
        self._watch = watch
        self._names = parameters(function.__code__)
        self._test, self._tests_outcome = _condition(when, function, self._names)
        self._taken = itertools.count()  # `next` is atomic, so no call past the count gets a row
        self.running: dict[int, tuple[Row, float]] = {}  # by the frame's id

    def _takes(self, values: dict[str, object]) -> bool:
        return bool(self._test(values)) and next(self._taken) < self._watch._count

    def started(self, frame: FrameType) -> None:
        if len(self.running) >= _MOST_CALLS or not self._watch.active:
            return
        variables = frame.f_locals
        arguments = {name: variables[name] for name in self._names if name in variables}
        if self._tests_outcome or self._takes(arguments):
            origin = app_line(threads.stack(frame.f_back))
            row = Row(args={name: snapshot(value, 500) for name, value in arguments.items()})
            row.update(result=None, error=None, ms=None, time=time.strftime("%H:%M:%S"))
            row.update(thread=_thread_name(), caller=origin and place(*origin))
            call = ", ".join(f"{name}={show(value, 60)}" for name, value in arguments.items())
            self.running[id(frame)] = row.live(args=arguments, _call=call), time.perf_counter()

    def returned(self, frame: FrameType, result: object) -> None:
        self._ended(frame, result, None)

    def raised(self, frame: FrameType, error: BaseException) -> None:
        self._ended(frame, None, error)

    def failed(self, error: BaseException) -> None:
        self._watch.problem = show(error)

    def _ended(self, frame: FrameType, result: object, error: BaseException | None) -> None:
        if (entry := self.running.pop(id(frame), None)) is None:
            return
        row, ms = entry[0], round((time.perf_counter() - entry[1]) * 1000, 3)
        values = {"result": result, "error": error, "ms": ms, **row.args}
        if self._tests_outcome and not self._takes(values):
            return
        row.update(result=snapshot(result), error=None if error is None else show(error), ms=ms)
        outcome = show(result, 100) if error is None else f"raised {row['error']}"
        watch = self._watch
        watch.append(row.live(result=result, exception=error, _outcome=outcome))
        if len(watch) >= watch._count:
            watch._events.expire_in(0)  # so that the app's thread does not do the work


class Watch(list[Row]):
    """The calls so far, in the order in which they ended."""

    __module__ = "probe"

    def __init__(self, function: Function, count: int, when: object, seconds: float) -> None:
        self.function, self.problem = true_name(function), ""
        self._count = count
        self._recorder = _Recorder(self, function, when)
        self._events = Changes()
        self._events.add(self._recorder.running.clear)

        def install(changes: Changes) -> None:
            changes.add(self._expire)
            calls.subscribe(self._events, self._recorder, function)
            self._events.expire_in(seconds)

        # The rows keep their live objects for all of `seconds`, even if the events end sooner.
        self._objects = recording.start(f"the watch of {self.function}", seconds, install)
        _watches[id(self)] = self

    def _expire(self) -> None:
        """Keep the data, and let the app's objects go."""
        self._events.undo()
        _watches.pop(id(self), None)
        for row in self:
            row.live(args=row["args"], result=row["result"], exception=None)

    @property
    def active(self) -> bool:
        return bool(self._events.seconds_left)

    def stop(self) -> Watch:
        """Record no more calls."""
        self._events.undo()
        return self

    def wait(self, seconds: float = 20) -> Watch:
        """Wait until all the calls have come, or for `seconds`."""
        if app.loop_of_this_thread():
            raise ProbeError("wait() would block the app's event loop: write `await w` instead.")
        deadline = time.monotonic() + seconds
        while self.active and time.monotonic() < deadline:
            control.sleep(0.01)
        return self if self.active else self.stop()

    def __await__(self) -> Any:
        deadline = time.monotonic() + 20
        while self.active and time.monotonic() < deadline:
            yield from app.loaded("asyncio").sleep(0.01).__await__()
        return self

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        title = f"{self.function}: {len(self)} of {counted(self._count, 'call')}"
        if self.active:
            if running := len(self._recorder.running):
                title += f", {running} under way"
            title += f"; watching for {self._events.seconds_left:.0f} s more"
        elif len(self) < self._count:
            title += "; no longer watching"
        rows = [
            {**row, "ms": f"{row['ms']:.2f}", "args": row._call, "result": row._outcome}
            for row in self[:]
        ]
        lines = [title, *lay_out("time ms caller args result", rows)]
        if self.problem:
            lines.append(f"A call was skipped, since when= raised {self.problem}")
        return "\n".join(lines)


class _Watches(list[Watch]):
    __module__ = "probe"

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self)) or "no watches: start one with probe.watch(func)"


def _thread_name() -> str:
    """`threading.current_thread()` would register a thread that it does not know."""
    known = threads.known_to_threading().get(_thread.get_ident())
    return str(known.name if known else _thread.get_ident())


def _condition(when: Any, function: Any, names: tuple[str, ...]) -> tuple[Any, bool]:
    """A test of a call's values by name, and whether it has to wait for the call's end."""
    if when is None:
        return lambda values: True, False
    available = [*names, *(name for name in _OUTCOME if name not in names)]
    if isinstance(when, str):
        from ..code.definitions import codes

        code = compile(when.strip(), "<when>", "eval", dont_inherit=True)
        used = {name for one, _ in [(code, ""), *codes(code)] for name in one.co_names}
        head = ", ".join(name for name in available if name in used)
        when = eval(f"lambda {head}: ({when}\n)", function.__globals__)
    if type(when) is not Function:
        raise ProbeError("when= takes an expression as text, or a lambda.")
    code = when.__code__
    wanted = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    required = wanted[: code.co_argcount - len(when.__defaults__ or ())]
    if unknown := [name for name in required if name not in available]:
        raise ProbeError(f"when= asks for {unknown[0]}, but can have only {', '.join(available)}.")
    taken = {name for name in wanted if name in available}
    if code.co_flags & codeflags.VARKEYWORDS:
        taken.update(names)
    return lambda values: when(**{name: values[name] for name in taken}), not taken <= set(names)


def watch(
    func: object = None, count: int = 10, when: object = None, seconds: float = 600
) -> Watch | _Watches:
    """Record the next `count` calls of a function or coroutine, from any thread and any alias.

    It returns at once, and fills as calls end: look again, or `.wait()`. With no arguments it
    gives the recent watches. Each row has args, result, error, ms, time, thread and caller;
    `.args`, `.result` and `.exception` are the live objects. `when=` is an expression or a lambda
    over the function's parameters, `result`, `error` and `ms`. After `seconds` the watch ends and
    lets the objects go. Needs Python 3.12 or later.
    """
    if not calls.AVAILABLE:
        version = "{}.{}".format(*sys.version_info)
        raise ProbeError(f"probe.watch needs Python 3.12 or later, and this app runs on {version}.")
    if func is None:
        return _Watches(_watches.copy().values())
    if type(count) is not int or not 1 <= count <= _MOST_CALLS:
        raise ProbeError(f"count must be from 1 to {_MOST_CALLS}, not {count!r}.")
    recording.check_seconds(seconds)
    found = layers(func)
    if issubclass(type(found[-1]), type):
        found = layers(found[-1].__init__)
    function = next(filter(None, map(function_of, reversed(found))), None)
    if function is None:
        raise ProbeError(f"{show(func)} has no Python code to watch.")
    if len(_watches) >= _MOST_WATCHES:
        finished = [one for one in _watches.copy().values() if not one.active]
        if not finished:
            raise ProbeError(
                f"{_MOST_WATCHES} watches are active. probe.watch()[0].stop() ends one."
            )
        finished[0]._objects.undo()
    return control.shielded(Watch, function, count, when, seconds)
