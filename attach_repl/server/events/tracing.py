"""Turn the calls and lines of the project's code into events of the caller's timeline.

`monitoring` calls these from 3.12 on, and `tracer` before. They run for every call of the project,
so they are written for speed: what can be known of a function is worked out once, in `Code`.
"""

from __future__ import annotations

import sys
import time

from ..inspect import codeflags, values
from ..inspect.wrappers import parameters
from . import copies, sites
from .timeline import EVENT_BYTES, LIMITS, MOST_TRACE_BYTES, Call, Line, Status, inside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .timeline import Event, Timeline

BETWEEN = "\0"  # between the texts of a call's arguments. A repr never has it.
_MOST_CALLS, _MOST_LINES = LIMITS["call"], LIMITS["line"]
_MOST_ARGUMENTS = 12
_COMPREHENSIONS = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}
_text = copies.text


class Code:
    """What we know of one code object of the project."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # which keeps its id from being used again
        self.parameters = parameters(code)[:_MOST_ARGUMENTS]
        self.is_function = (
            bool(code.co_flags & codeflags.OPTIMIZED)
            and code.co_name not in _COMPREHENSIONS
            and sites.role_of(code.co_filename) is not sites.TEMPLATE
        )
        self.yields = bool(code.co_flags & (codeflags.GENERATOR | codeflags.ASYNC_GENERATOR))
        self._names: dict[int, tuple[str, ...]] | None = None

    def names_on(self, line: int) -> tuple[str, ...]:
        """The variables that a line mentions. Only those need be compared after it."""
        if self._names is None:
            self._names = _names_by_line(self.code)
        return self._names.get(line, ())


def _names_by_line(code: CodeType) -> dict[int, tuple[str, ...]]:
    import dis

    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    found: dict[int, dict[str, None]] = {}
    for one in dis.get_instructions(code):
        if "FAST" in one.opname or "DEREF" in one.opname:
            names = one.argval if type(one.argval) is tuple else (one.argval,)
            on_line = found.setdefault(lines.get(one.offset) or 0, {})
            on_line.update(dict.fromkeys(variables.intersection(names)))
    return {line: tuple(names) for line, names in found.items()}


class _Lines:
    """A running call whose lines are recorded: its latest line, and its variables before that."""

    __slots__ = ("code", "line", "texts")

    def __init__(self, code: Code, texts: dict[str, str]) -> None:
        self.code, self.texts = code, texts
        self.line: Line | None = None

    def end_line(self, timeline: Timeline, frame: FrameType) -> None:
        if (line := self.line) is None:
            return
        self.line, line.ended = None, time.perf_counter()
        if names := self.code.names_on(line.number):
            variables, texts = frame.f_locals, self.texts
            for name in names:
                if name in variables and (written := _text(variables[name])) != texts.get(name):
                    texts[name] = written
                    line.changed += (name, written)
                    timeline.size += 100 + len(written)


def started(timeline: Timeline, frame: FrameType, code: Code) -> None:
    counts = timeline.counts
    if counts["call"] >= _MOST_CALLS or timeline.size > MOST_TRACE_BYTES:
        timeline.drop("call")
        return
    counts["call"] += 1
    texts = []
    if code.parameters:
        variables = frame.f_locals
        for name in code.parameters:
            texts.append(_text(variables[name]))
    arguments = BETWEEN.join(texts)
    lines = None
    if timeline.has_lines:
        lines = _Lines(code, dict(zip(code.parameters, texts, strict=True)))
    parent = inside.get()
    call = Call(parent, code.code, arguments)
    timeline.size += EVENT_BYTES + len(arguments)
    timeline.events.append(call)
    timeline.running[id(frame)] = [call, parent, lines]
    inside.set(call)


def returned(timeline: Timeline, frame: FrameType, result: object) -> None:
    if (running := timeline.running.pop(id(frame), None)) is not None:
        call, caller, lines = running
        if lines:
            lines.end_line(timeline, frame)
        call.ended = time.perf_counter()
        call.result = written = _text(result)
        timeline.size += len(written)
        inside.set(caller)
    if type(result) is tuple:
        returned_tuple(timeline, frame, result)


def returned_tuple(timeline: Timeline, frame: FrameType, result: tuple[object, ...]) -> None:
    """A view may return `body, 403`, and then the framework makes the response much later."""
    if 2 <= len(result) <= 3 and issubclass(type(status := result[1]), int):
        if 300 <= (number := int.__index__(status)) < 600:  # type: ignore[arg-type]
            code = frame.f_code
            site = sites.Site((code.co_filename, frame.f_lineno or 0, code.co_name))
            if timeline.counts["status"] < LIMITS["status"] // 2:  # it may be any pair of numbers
                timeline.add(Status(number, "", site))


def unwound(timeline: Timeline, frame: FrameType, error: BaseException | None) -> None:
    if (running := timeline.running.pop(id(frame), None)) is not None:
        call, caller, lines = running
        if lines:
            lines.end_line(timeline, frame)
        call.ended = time.perf_counter()
        if type(error) is GeneratorExit:  # its consumer has had enough
            call.result = "None"
        else:
            call.error = values.show(error, copies.WIDTH)
        if _is_in(inside.get(), call):  # a generator may be ended while it is suspended
            inside.set(caller)


def _is_in(event: Event | None, call: Call) -> bool:
    return event is call or (type(event) is Line and event.parent is call)


def suspended(timeline: Timeline, frame: FrameType) -> None:
    """A generator has yielded, so the next events are its consumer's."""
    if running := timeline.running.get(id(frame)):
        inside.set(running[1])


def resumed(timeline: Timeline, frame: FrameType) -> None:
    if running := timeline.running.get(id(frame)):
        call, _, lines = running
        running[1] = inside.get()
        inside.set((lines and lines.line) or call)


def line(timeline: Timeline, frame: FrameType, number: int) -> None:
    running = timeline.running.get(id(frame))
    if running is None or (lines := running[2]) is None:
        return
    lines.end_line(timeline, frame)
    counts = timeline.counts
    if counts["line"] >= _MOST_LINES or timeline.size > MOST_TRACE_BYTES:
        timeline.drop("line")
        inside.set(running[0])
        return
    counts["line"] += 1
    lines.line = event = Line(running[0], number)
    timeline.size += EVENT_BYTES // 2
    timeline.events.append(event)
    inside.set(event)


def is_projects(code: CodeType) -> bool:
    return sites.role_of(code.co_filename) in (sites.PROJECT, sites.TEMPLATE)


HAS_MONITORING = hasattr(sys, "monitoring")
