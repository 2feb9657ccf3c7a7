"""`probe.watch`: the next real calls of a function, seen through `sys.monitoring`.

Events are switched on for the function's code object, so every alias is covered and nothing is
wrapped. The callbacks run on the app's threads: they take no lock, and let no exception out.
"""

from __future__ import annotations

import _thread
import itertools
import sys
import time

from ...adapters.tools import Function, app_line, place
from ...events import lease, monitoring
from ...inspect import app, tracebacks
from ...inspect.values import show, snapshot
from ...inspect.wrappers import function_of, layers, on_swap, parameters, true_name
from ...runtime import changes, threads
from ...runtime.stopping import Stopped
from .. import ProbeError
from ..results import Row, counted, lay_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

_MOST_CALLS = 1000
_MOST_WATCHES = 20
_OUTCOME = ("result", "error", "ms")

_watches: dict[int, Watch] = {}  # by id, until they expire
_recording: dict[int, Watch] = {}
_tool: int | None = None


def _dispatch(code: CodeType, event: str, value: object) -> None:
    for one in _recording.copy().values():
        if one._code is code:
            try:
                getattr(one, event)(sys._getframe(2), value)
            except BaseException as error:
                if isinstance(error, Stopped) or tracebacks.signal_behind(error):
                    raise  # meant for the thread, not caused by us
                one.problem = show(error)


def _install() -> Callable[[], None]:
    global _tool
    _tool, release = monitoring.claim(
        "PY_UNWIND",  # which cannot be switched on for one code object
        PY_START=lambda code, _: _dispatch(code, "_started", None),
        PY_RETURN=lambda code, _, value: _dispatch(code, "_returned", value),
        PY_UNWIND=lambda code, _, error: _dispatch(code, "_raised", error),
    )

    def undo() -> None:
        global _tool
        for one in _recording.copy().values():
            one._stop()
        _tool = None
        release()

    return undo


_monitoring = changes.Shared(_install)


def _switch(code: CodeType) -> None:
    """Make its events match the watches. The loop takes the place of a lock."""
    events, done = monitoring.api.events, None
    while _tool is not None:
        wanted = any(one._code is code for one in _recording.copy().values())
        if wanted == done:
            return
        monitoring.api.set_local_events(_tool, code, (events.PY_START | events.PY_RETURN) * wanted)
        done = wanted


def _follow(function: Any, old: CodeType, new: CodeType) -> None:
    for one in _recording.copy().values():
        if one._function is function:
            one._code = new
            _switch(new)
            _switch(old)


on_swap.append(_follow)


class Watch(list[Row]):
    """The calls so far, in the order in which they ended."""

    __module__ = "probe"

    def __init__(self, function: Any, count: int, when: Any, seconds: float) -> None:
        self.function, self.problem = true_name(function), ""
        self._function, self._code, self._count = function, function.__code__, count
        self._names = parameters(self._code)
        self._test, self._tests_outcome = _condition(when, function, self._names)
        self._places = itertools.count()
        self._running: dict[int, tuple[Row, float]] = {}  # by the frame's id
        self._events = lease.Lease(seconds, _monitoring, at_end=self._stop)
        self._objects = lease.Lease(seconds, at_end=self._expire)
        _watches[id(self)] = _recording[id(self)] = self
        _switch(self._code)

    def _started(self, frame: Any, _: object) -> None:
        if len(self._running) >= _MOST_CALLS or not self._events.left:
            return
        variables = frame.f_locals
        arguments = {name: variables[name] for name in self._names if name in variables}
        if self._tests_outcome or (self._test(arguments) and next(self._places) < self._count):
            origin = app_line(threads.stack(frame.f_back))
            row = Row(args={name: snapshot(value, 500) for name, value in arguments.items()})
            row.update(result=None, error=None, ms=None, time=time.strftime("%H:%M:%S"))
            row.update(thread=_thread_name(), caller=origin and place(*origin))
            call = ", ".join(f"{name}={show(value, 60)}" for name, value in arguments.items())
            self._running[id(frame)] = row.live(args=arguments, _call=call), time.perf_counter()

    def _returned(self, frame: Any, result: object, error: object = None) -> None:
        if (entry := self._running.pop(id(frame), None)) is None:
            return
        row, ms = entry[0], round((time.perf_counter() - entry[1]) * 1000, 3)
        if self._tests_outcome:
            values = {"result": result, "error": error, "ms": ms, **row.args}
            if not (self._test(values) and next(self._places) < self._count):
                return
        row.update(result=snapshot(result), error=None if error is None else show(error), ms=ms)
        outcome = show(result, 100) if error is None else f"raised {row['error']}"
        self.append(row.live(result=result, exception=error, _outcome=outcome))
        if len(self) >= self._count:
            self._events.renew(0)  # its thread takes the events away

    def _raised(self, frame: Any, error: object) -> None:
        self._returned(frame, None, error)

    def _stop(self) -> None:
        _recording.pop(id(self), None)
        _switch(self._code)
        self._running.clear()

    def _expire(self) -> None:
        """Keep the data, and let the app's objects go."""
        self._events.end()
        _watches.pop(id(self), None)
        for row in self:
            row.live(args=row["args"], result=row["result"], exception=None)

    @property
    def active(self) -> bool:
        return bool(self._events.left)

    def stop(self) -> Watch:
        """Record no more calls."""
        self._events.end()
        return self

    def wait(self, seconds: float = 20) -> Watch:
        """Wait until all the calls have come, or for `seconds`."""
        if app.loop_of_this_thread():
            raise ProbeError("wait() would block the app's event loop: write `await w` instead.")
        deadline = time.monotonic() + seconds
        while self.active and time.monotonic() < deadline:
            time.sleep(0.01)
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
            running = f", {len(self._running)} under way" * bool(self._running)
            title += f"{running}; watching for {self._events.left:.0f} s more"
        elif len(self) < self._count:
            title += "; no longer watching"
        rows = [
            {**row, "ms": f"{row['ms']:.2f}", "args": row._call, "result": row._outcome}
            for row in self[:]
        ]
        problem = [f"A call was skipped, since when= raised {self.problem}"] * bool(self.problem)
        return "\n".join([title, *lay_out("time ms caller args result", rows), *problem])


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
    taken = {*(name for name in wanted if name in available), *names * bool(code.co_flags & 0x08)}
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
    if monitoring.api is None:
        version = "{}.{}".format(*sys.version_info)
        raise ProbeError(f"probe.watch needs Python 3.12 or later, and this app runs on {version}.")
    if func is None:
        return _Watches(_watches.copy().values())
    if type(count) is not int or not 1 <= count <= _MOST_CALLS:
        raise ProbeError(f"count must be from 1 to {_MOST_CALLS}, not {count!r}.")
    lease.check_seconds(seconds)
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
        finished[0]._objects.end()
    return lease.shielded(Watch, function, count, when, seconds)  # type: ignore[no-any-return]
