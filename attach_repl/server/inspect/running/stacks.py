"""The stacks of the app's threads, asyncio tasks and greenlets, as they were at one instant."""

from __future__ import annotations

import _thread
import gc
import itertools
import sys
from _operator import attrgetter

from ...runtime import atomic, control, threads
from .. import app, attributes
from ..errors import ProbeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import CodeType, FrameType
    from typing import Any

_FACTS = attrgetter("f_back", "f_code", "f_globals", "f_lineno", "f_lasti")
_CALLER = attrgetter("f_back")
# For each kind of object that has a frame: its attributes for that, and for what it awaits.
RESUMABLE = {
    "coroutine": ("cr_frame", "cr_await"),
    "generator": ("gi_frame", "gi_yieldfrom"),
    "async_generator": ("ag_frame", "ag_await"),
}
# `async for` and `async with` await a helper that does not say which generator it drives.
_DRIVERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


class Call:
    """A frame, and where it was when we looked."""

    __slots__ = ("caller", "code", "frame", "globals", "line", "offset")

    def __init__(self, frame: FrameType, facts: tuple[Any, ...]) -> None:
        self.frame = frame
        self.caller: FrameType | None = facts[0]
        self.code: CodeType = facts[1]
        self.globals: dict[str, Any] = facts[2]
        self.line: int = facts[3] or 0
        self.offset: int = facts[4]

    @property
    def name(self) -> str:
        return getattr(self.code, "co_qualname", self.code.co_name)

    @property
    def module(self) -> str:
        name = self.globals.get("__name__")
        return name if type(name) is str else ""

    @property
    def is_ours(self) -> bool:
        package = self.globals.get("__package__")
        return type(package) is str and package.startswith(threads.PACKAGE)

    @property
    def is_evaluated(self) -> bool:
        return self.code.co_filename.startswith(threads.EVALUATED)

    @property
    def is_projects(self) -> bool:
        return app.is_own_file(self.code.co_filename) and not self.is_ours


class Stack:
    """Of a thread, a task, a greenlet, or a generator or coroutine that belongs to none."""

    def __init__(self, kind: str, name: str, ident: int, owner: Any, calls: list[Call]) -> None:
        self.kind, self.name, self.ident = kind, name, ident
        self.owner = owner  # the live object; None for a thread that `threading` does not know
        self.calls = [call for call in calls if not call.is_ours]  # outermost first

    def selector(self, by_id: bool = False) -> str:
        """The argument of `probe.frame` that picks it. `by_id` is for a name that others share."""
        keyword = "thread" if self.kind in ("thread", "greenlet") else "task"
        return f"{keyword}={self.ident if by_id else self.name!r}"


def check_readable(what: str) -> None:
    if not threads.stacks_are_readable():
        raise ProbeError(f"{what} could crash free-threaded 3.13. Use 3.14t, or -X gil=1.")


def _walk(innermost: Iterable[FrameType]) -> dict[FrameType, Call]:
    """Those frames and all their callers. The list of frames grows while it is being read."""
    frames: list[FrameType] = []
    callers = filter(None, map(_CALLER, frames))
    growing = map(frames.append, itertools.chain(innermost, callers))
    facts = atomic.at_once(filter(None, growing), map(_FACTS, frames))
    return dict(zip(frames, map(Call, frames, facts), strict=True))


def _ending_at(frame: FrameType | None, calls: dict[FrameType, Call]) -> list[Call]:
    found = []
    while frame is not None:
        found.append(calls[frame])
        frame = found[-1].caller
    return found[::-1]


def by_thread() -> dict[int, list[Call]]:
    """The calls of every thread, ours too, with the main thread first."""
    # A frame of this very look would hold the result. That cycle would keep the app's frames, and
    # so their variables, alive until the next collection.
    mine = sys._getframe()
    while mine.f_back and threads.is_ours(mine):
        mine = mine.f_back
    tops: dict[int, FrameType] = {}
    look: Iterable[dict[int, FrameType]] = atomic.later(sys._current_frames)
    if not atomic.has_gil():
        look = [{**sys._current_frames(), _thread.get_ident(): mine}]  # it stops the world itself
    filling = map(tops.update, itertools.chain(look, [{_thread.get_ident(): mine}]))
    calls = _walk(itertools.chain(filter(None, filling), tops.values()))
    return {ident: _ending_at(frame, calls) for ident, frame in reversed(tops.items())}


def of_threads() -> list[Stack]:
    known = threads.known_to_threading().copy()
    found = []
    for number, (ident, calls) in enumerate(by_thread().items()):
        if not calls[0].is_ours:
            thread = known.get(ident)
            name = str(thread.name) if thread else "(unnamed)" if number else "MainThread"
            found.append(Stack("thread", name, ident, thread, calls))
    return found


def awaiting(step: Any) -> Iterator[FrameType]:
    """The frames of a suspended coroutine and of all that it awaits, outermost first."""
    while step is not None:
        kind = attributes.class_name(type(step))
        if kind in RESUMABLE:
            frame, step = (atomic.attribute(step, name) for name in RESUMABLE[kind])
            if frame:
                yield frame
        else:
            step = next(iter(gc.get_referents(step)), None) if kind in _DRIVERS else None


def _suspended(resumable: object) -> list[Call]:
    frames = list(awaiting(resumable))
    return list(map(Call, frames, atomic.at_once(map(_FACTS, frames))))


def all_tasks() -> list[Any]:
    """Of every loop. Unlike `asyncio.all_tasks`, with the finished ones that are still held."""
    tasks = app.loaded("asyncio.tasks")
    if tasks is None:
        return []
    if sys.version_info < (3, 12):
        return [task for ref in list(tasks._all_tasks.data) if (task := ref()) is not None]
    classes = {tasks._PyTask, getattr(tasks, "_CTask", tasks._PyTask)}
    return app.instances(*classes)


def of_tasks(tasks: Iterable[Any] | None = None) -> list[Stack]:
    """The unfinished ones. One that runs awaits nothing: its calls are on its thread's stack."""
    found = []
    for task in all_tasks() if tasks is None else tasks:
        if task.done() or getattr(task, "_loop", None) is None or not task._loop.is_running():
            continue
        calls = _suspended(task.get_coro())
        if calls and calls[0].is_ours:
            continue
        if calls and calls[0].caller:
            for running in by_thread().values():
                frames = [call.frame for call in running]
                if calls[0].frame in frames:
                    calls = running[frames.index(calls[0].frame) :]
        found.append(Stack("task", str(task.get_name()), id(task), task, calls))
    return found


def _on_the_heap(classes: list[type], what: str) -> list[Any]:
    if atomic.has_gil():
        return app.of_exact_types(classes)
    control.note(f"without the GIL, we cannot see {what}.")
    return []


def all_greenlets() -> list[Any]:
    module = app.loaded("greenlet")
    return _on_the_heap(app.subclasses(module.greenlet), "greenlets") if module else []


def of_greenlets(greenlets: Iterable[Any] | None = None) -> list[Stack]:
    """The suspended ones. One that runs is its thread's stack."""
    known = threads.known_to_threading().copy()  # a monkey-patched app's threads are greenlets
    found = []
    for one in all_greenlets() if greenlets is None else greenlets:
        if (frame := atomic.attribute(one, "gr_frame")) is None:
            continue
        calls = _ending_at(frame, _walk([frame]))
        if calls[0].is_ours:
            continue
        name = known[id(one)].name if id(one) in known else attributes.own(one).get("name")
        if type(name) is not str:  # gevent makes one up when asked, but only on its own thread
            name = "main greenlet" if one.parent is None else f"{type(one).__name__}-{id(one):x}"
        found.append(Stack("greenlet", name, id(one), one, calls))
    return found


def of_all() -> list[Stack]:
    return [*of_threads(), *of_greenlets(), *of_tasks()]


def of_generators(name: str) -> list[Stack]:
    """Suspended generators and coroutines of that name, whoever drives them: trio, or `next`."""
    classes = [one for one in object.__subclasses__() if attributes.class_name(one) in RESUMABLE]
    what = "generators, or coroutines outside asyncio's tasks"
    return [
        Stack(type(one).__name__, f"{name}-{id(one):x}", id(one), one, _suspended(one)[:1])
        for one in _on_the_heap([one for one in classes if one.__module__ == "builtins"], what)
        if one.__name__ == name
    ]


def of_main_thread() -> list[Call]:
    """In a monkey-patched app, that is the main greenlet, wherever the hub is now."""
    calls = next(iter(by_thread().values()))
    if calls[0].is_ours and (module := app.loaded("greenlet")):
        main = module.getcurrent()
        while main.parent is not None:
            main = main.parent
        return next((stack.calls for stack in of_greenlets([main])), [])
    return calls
