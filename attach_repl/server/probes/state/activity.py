"""`probe.threads` and `probe.tasks`. Both only read, so they work while the app is stuck."""

from __future__ import annotations

from ...inspect import app, source
from ...inspect.errors import ProbeError
from ...inspect.frames import is_apps, place
from ...inspect.running import variables
from ...runtime import threads as process
from ...shared.text import counted, cut
from ..results import Row, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

_DEEPEST = 50


def _name(frame: FrameType) -> str:
    return getattr(frame.f_code, "co_qualname", frame.f_code.co_name)


def _row(frames: list[FrameType], files: source.Files, **fields: object) -> Row:
    """`frames` is outermost first."""
    frames = [frame for frame in frames if not process.is_ours(frame)]
    lines = [(frame, frame.f_lineno or 0) for frame in frames]  # before the thread moves on
    stack = [f"{place(f.f_code.co_filename, line)} in {_name(f)}" for f, line in lines[-_DEEPEST:]]
    row = Row(fields, at=None, line=None, inside=None, stack=stack)
    if lines:
        own = [(frame, number) for frame, number in lines if is_apps(frame)]
        frame, number = (own or lines)[-1]
        file = frame.f_code.co_filename
        row["at"] = place(file, number)
        row["line"] = cut(files.line(file, number, frame.f_builtins, frame.f_code), 200)
        if frame is not frames[-1] or not own:
            row["inside"] = f"{frames[-1].f_globals.get('__name__')}.{_name(frames[-1])}"
    return row.live(frames=variables.for_the_user(frames))


def _check_readable(call: str) -> None:
    if not process.stacks_are_readable():
        raise ProbeError(f"probe.{call} could crash free-threaded 3.13. Use 3.14t, or -X gil=1.")


def threads() -> Table:
    """What each of the app's threads is doing or waiting for.

    Each row has name, id, daemon, at and line (the innermost of the project's own code), inside
    (the library function that it is in) and stack (outermost first); `.frames` are live.
    """
    _check_readable("threads")
    known = process.known_to_threading().copy()
    main = process.main_ident()
    rows = []
    files = source.Files()
    for ident, frame in reversed(process.app_frames().items()):
        thread = known.get(ident)
        name = thread.name if thread else "MainThread" if ident == main else "(unnamed)"
        frames = [*process.stack(frame)][::-1]
        row = _row(frames, files, name=str(name), id=ident, daemon=thread and thread.daemon)
        rows.append(row.live(thread=thread))
    return Table(counted(len(rows), "thread"), "name at line inside", rows)


def awaiting(task: Any) -> Iterator[FrameType]:
    """The frames of a suspended task, outermost first. `Task.get_stack` gives only the first."""
    step = task.get_coro()
    while step is not None:
        for frame_name, next_name in (
            ("cr_frame", "cr_await"),
            ("gi_frame", "gi_yieldfrom"),
            ("ag_frame", "ag_await"),
        ):
            if frame := getattr(step, frame_name, None):
                yield frame
                step = getattr(step, next_name)
                break
        else:
            step = _driven_by(step)


def _driven_by(step: object) -> object:
    """`async for` and `async with` await a helper that does not say which generator it drives."""
    import gc

    if type(step).__name__ in (
        "async_generator_asend",
        "async_generator_athrow",
        "coroutine_wrapper",
    ):
        return next(iter(gc.get_referents(step)), None)
    return None


def _running(first: FrameType) -> list[FrameType]:
    """A running task awaits nothing: its frames are on its thread's stack."""
    for innermost in process.all_frames().values():
        frames = [*process.stack(innermost)][::-1]
        if first in frames:
            return frames[frames.index(first) :]
    return [first]


def tasks() -> Table:
    """What each asyncio task is waiting for. A task that is `running` may be blocking its loop.

    Each row has name, coroutine, state, waits_for (another task), at and line (the innermost of
    the project's own code), inside and stack; `.task` and `.frames` are live.
    """
    _check_readable("tasks")
    asyncio = app.loaded("asyncio")
    if asyncio:
        from ...handoff import eventloop
    if not asyncio or not (loops := eventloop.running_loops()):
        raise ProbeError("probe.tasks needs a running asyncio loop, and this app has none.")
    rows = []
    files = source.Files()
    for task in (task for loop in loops for task in asyncio.all_tasks(loop)):
        frames = list(awaiting(task))
        if frames and process.is_ours(frames[0]):
            continue
        coroutine, waiter = task.get_coro(), getattr(task, "_fut_waiter", None)
        running = bool(frames and getattr(coroutine, "cr_running", False))
        row = _row(
            _running(frames[0]) if running else frames,
            files,
            name=str(task.get_name()),
            coroutine=getattr(coroutine, "__qualname__", type(coroutine).__name__),
            state="running" if running else "ready" if waiter is None else "waiting",
            waits_for=waiter.get_name() if isinstance(waiter, asyncio.Task) else None,
        )
        rows.append(row.live(task=task))
    rows.sort(key=lambda row: (row["state"] != "running", len(row["name"]), row["name"]))
    return Table(counted(len(rows), "task"), "name coroutine state waits_for at line", rows)
