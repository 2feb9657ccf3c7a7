"""Sample the stacks of all threads, tasks and greenlets, from a thread of ours.

A sampler needs the GIL, and so would see mostly the places where the app gives that up. Two things
make it fair. A short switch interval gets us the GIL within a moment of asking. And each sample
stands for all the ticks that were due since the last, so a C call that keeps the GIL gets its time.
"""

from __future__ import annotations

import _random
import collections
import time

from ....inspect import app
from ....inspect.running import stacks
from ....runtime import switching, threads
from . import places
from .states import States

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

    from ....runtime.changes import Changes

    Step = tuple[int, int]  # the id of a code object, and a line
    Key = tuple[bool, tuple[Step, ...]]  # was it running, and its stack, outermost first

_TICK = 0.005
_SLOW_TICK = 0.1  # for suspended tasks and greenlets, of which there may be thousands
_SEARCH_TICK = 1.0  # for new greenlets, which takes a walk of the heap
_BUDGET = 0.04  # of the time, for each of those three
_WHOLE_COST = 3  # of a sample, as a multiple of the part that we can time: adding it up
_MOST_WAITING = 100  # stacks that have not been added up yet
_MOST_STACKS = 20_000
_DEEPEST = 200
_PROLOGUE = 8  # bytes of code, in which a function sets itself up


class Function:
    def __init__(self, call: stacks.Call) -> None:
        self.code: CodeType = call.code  # which also keeps its id from being used again
        self.name, self.module, self.is_projects = call.name, call.module, call.is_projects
        self.is_hidden = call.is_ours or call.is_evaluated


class Sampler:
    def __init__(self, changes: Changes) -> None:
        self.seconds: dict[Key, float] = collections.defaultdict(float)
        self.functions: dict[int, Function] = {}
        self.count, self.duration, self.is_full = 0, 0.0, False
        self.error: Exception | None = None
        self.done = threads.held_lock()
        self.states = States(changes)
        self._is_wanted = True
        self._last: dict[int, tuple[int, int]] = {}  # by thread: its innermost code and instruction
        self._loops: list[Any] = []
        if app.loaded("asyncio"):
            from ....handoff import eventloop

            self._loops = eventloop.running_loops()
        self._greenlets = stacks.all_greenlets()
        changes.add(lambda: switching.restore(self))
        switching.shorten(self, switching.FOR_SAMPLING)
        changes.add(self.stop)

    def stop(self) -> None:
        self._is_wanted = False

    def run(self) -> None:
        try:
            self._sample()
        except Exception as error:
            self.error = error
        finally:
            self._greenlets = self._loops = []
            self.done.release()

    def _sample(self) -> None:
        jitter = _random.Random().random  # against an app that has a rhythm of its own
        began = due = slow_at = time.monotonic()
        slow_due, search_due, tick = began, began + _SEARCH_TICK, _TICK
        looks: list[tuple[list[stacks.Call], bool, float]] = []
        while self._is_wanted and not self.is_full:
            if (left := due - time.monotonic()) > 0:
                time.sleep(left)
            now, by_thread = time.monotonic(), places.by_thread()
            covered = due
            while due <= now or due == covered:
                due += tick * (0.5 + jitter())
            looks += ((*one, due - covered) for one in self._with_states(by_thread))
            self.count, self.duration = self.count + 1, due - began
            # Reading a state gives up the GIL. If a C call has kept it since, that has only just
            # ended, and we must look before the thread moves on.
            if time.monotonic() > due and len(looks) < _MOST_WAITING and self._is_wanted:
                continue
            used, count = time.thread_time(), len(looks)
            while looks:
                self._add(*looks.pop())
            cost = _WHOLE_COST * (time.thread_time() - used) * len(self._last) / max(count, 1)
            tick += (max(_TICK, cost / _BUDGET) - tick) / 10
            del by_thread  # with no GIL it has frames, which keep the app's variables alive
            if now >= search_due:
                used, self._greenlets = time.thread_time(), stacks.all_greenlets()
                search_due = now + max(_SEARCH_TICK, (time.thread_time() - used) / _BUDGET)
            if now >= slow_due or not self._is_wanted:
                used = time.thread_time()
                self._add_suspended(due - slow_at)
                pause = max(_SLOW_TICK, (time.thread_time() - used) / _BUDGET)
                slow_at, slow_due = due, now + pause * (0.5 + jitter())
        for look in looks:
            self._add(*look)

    def _with_states(
        self, by_thread: dict[int, list[stacks.Call]]
    ) -> Iterator[tuple[list[stacks.Call], bool]]:
        """The calls of each of the app's threads, and whether it is running."""
        last, self._last = self._last, {}
        for number, (ident, calls) in enumerate(by_thread.items()):
            if not calls[0].is_ours:
                self._last[ident] = id(calls[-1].code), calls[-1].offset
                has_moved = self._last[ident] != last.get(ident)
                yield calls, self.states.is_running(ident, number == 0, has_moved)

    def _add_suspended(self, seconds: float) -> None:
        """No stack may outlast this call: its frames would keep the app's variables alive."""
        for greenlet in stacks.of_greenlets(self._greenlets):
            self._add(greenlet.calls, False, seconds)
        for loop in self._loops:
            for task in stacks.of_tasks(app.loaded("asyncio").all_tasks(loop)):
                if task.calls and not task.calls[0].caller:  # else it runs, on a thread's stack
                    self._add(task.calls, False, seconds)

    def _add(self, calls: list[stacks.Call], is_running: bool, seconds: float) -> None:
        steps = []
        for call in calls[-_DEEPEST:]:
            key = id(call.code)
            function = self.functions.get(key) or self.functions.setdefault(key, Function(call))
            if not function.is_hidden:
                steps.append((key, call.line))
        # A thread also gives up the GIL as it enters a function. That time was its caller's.
        if steps[1:] and is_running and _has_just_begun(calls[-1]) and steps[-1][0] == key:
            steps.pop()
        if steps:
            self.seconds[is_running, tuple(steps)] += seconds
            self.is_full = len(self.seconds) >= _MOST_STACKS


def _has_just_begun(call: stacks.Call) -> bool:
    """At the line of its `def`. A lambda or a comprehension has no other, so they do not count."""
    return (
        call.line == call.code.co_firstlineno and call.offset <= _PROLOGUE and call.name[-1] != ">"
    )
