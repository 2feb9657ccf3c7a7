"""Call, line and exception events of the app's code, from `sys.monitoring`, for any listener.

Events are switched on for a code object, so every alias of a function is covered and nothing is
wrapped. Listeners run on the app's threads: nothing here takes a lock or lets an exception out.
"""

from __future__ import annotations

import sys

from ..inspect import tracebacks
from ..inspect.errors import ProbeError
from ..runtime import faults, tools
from ..runtime.changes import Changes, Shared
from ..runtime.stopping import Stopped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType, FunctionType
    from typing import Any

_monitoring: Any = getattr(sys, "monitoring", None)
AVAILABLE = _monitoring is not None
_UNRESERVED_TOOLS = (4, 3)  # the others are meant for debuggers, coverage and profilers
_EVENTS = {
    "started": "PY_START",
    "returned": "PY_RETURN",
    "line": "LINE",
    "raised": "PY_UNWIND",
    "handled": "EXCEPTION_HANDLED",
}
_ONLY_FOR_ALL_CODE = {"raised", "handled"}  # CPython cannot switch these on for one code object


class Listener:
    """Override the events that you want. Only those are switched on."""

    def started(self, frame: FrameType) -> None:
        """A call has begun."""

    def returned(self, frame: FrameType, result: object) -> None:
        """A call has ended with a result."""

    def raised(self, frame: FrameType, error: BaseException) -> None:
        """A call has ended with an exception."""

    def line(self, frame: FrameType, number: int) -> None:
        """A line is about to run."""

    def handled(self, frame: FrameType, error: BaseException) -> None:
        """An `except`, `finally` or `with` of this frame has caught an exception."""

    def failed(self, error: BaseException) -> None:
        """One of the methods above raised. The app goes on as if it had not."""
        faults.record("a listener to events", error)


class _Subscription:
    def __init__(self, listener: Listener, function: FunctionType | None) -> None:
        self.listener, self.function = listener, function
        self.code = function.__code__ if function else None
        self.events = {
            name for name in _EVENTS if getattr(type(listener), name) is not getattr(Listener, name)
        }


_subscriptions: dict[_Subscription, None] = {}
_tool: int | None = None


def subscribe(changes: Changes, listener: Listener, function: FunctionType | None = None) -> None:
    """Tell `listener` the events of that function, or of all code, until `changes` are undone."""
    subscription = _Subscription(listener, function)

    def unsubscribe() -> None:
        del _subscriptions[subscription]
        _switch(subscription.code)

    tools.reveal()
    changes.use(_tool_id)
    _subscriptions[subscription] = None
    changes.add(unsubscribe)
    _switch(subscription.code)


def follow(function: FunctionType) -> None:
    """Keep listening to a function whose code has been swapped."""
    for subscription in list(_subscriptions):
        if subscription.function is function:
            old, subscription.code = subscription.code, function.__code__
            _switch(subscription.code)
            _switch(old)


def _wanted(code: CodeType | None) -> int:
    """The events to switch on for that code object, or with None for all code."""
    names: set[str] = set()
    for one in list(_subscriptions):
        if one.code is code:
            names |= one.events
        elif code is None:
            names |= one.events & _ONLY_FOR_ALL_CODE
    if code is not None:
        names -= _ONLY_FOR_ALL_CODE
    return sum(getattr(_monitoring.events, _EVENTS[name]) for name in names)


def _switch(code: CodeType | None) -> None:
    """Make the events match the subscriptions.

    Another thread may subscribe meanwhile. In place of a lock, look again until nothing changed.
    """
    done = None
    while (tool := _tool) is not None and (wanted := (_wanted(None), _wanted(code))) != done:
        _monitoring.set_events(tool, wanted[0])
        if code is not None:
            _monitoring.set_local_events(tool, code, wanted[1])
        done = wanted


def _callback(event: str) -> Callable[..., None]:
    def dispatch(code: CodeType, place: int, *values: object) -> None:
        for one in list(_subscriptions):
            if (one.code is code or one.code is None) and event in one.events:
                try:
                    arguments = (place,) if event == "line" else values
                    getattr(one.listener, event)(sys._getframe(1), *arguments)
                except BaseException as error:
                    if isinstance(error, Stopped) or tracebacks.signal_behind(error):
                        raise  # meant for the thread, and not caused by the listener
                    one.listener.failed(error)

    return dispatch


def _claim_tool_id(changes: Changes) -> None:
    global _tool
    for tool in _UNRESERVED_TOOLS:
        try:
            _monitoring.use_tool_id(tool, "attach-repl")
            break
        except ValueError:
            pass
    else:
        users = " and ".join(repr(_monitoring.get_tool(tool)) for tool in _UNRESERVED_TOOLS)
        raise ProbeError(f"sys.monitoring has no free tool id: {users} hold the unreserved ones.")

    def release() -> None:
        global _tool
        _tool = None
        _monitoring.set_events(tool, 0)
        for one in list(_subscriptions):  # local events would outlive the id
            if one.code is not None:
                _monitoring.set_local_events(tool, one.code, 0)
        for name in _EVENTS.values():
            _monitoring.register_callback(tool, getattr(_monitoring.events, name), None)
        _monitoring.free_tool_id(tool)

    changes.add(release)
    for event, name in _EVENTS.items():
        _monitoring.register_callback(tool, getattr(_monitoring.events, name), _callback(event))
    _tool = tool


_tool_id = Shared(_claim_tool_id)
