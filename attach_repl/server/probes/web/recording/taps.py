"""Put a recording in the way of every request, at the app's entrance."""

from __future__ import annotations

import functools

from ....adapters import nesting
from ....adapters.web import ASGI, WSGI
from ....events import patching, timeline
from ....inspect import codeflags
from ....inspect.attributes import Function
from ....inspect.errors import ProbeError
from ....inspect.wrappers import true_name
from ....runtime import faults
from ...code import swaps
from ..messages import HttpRequest, merged
from . import asgi, wsgi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from ....adapters.web import Described, Entrance
    from ....runtime.changes import Changes
    from .exchange import Exchange

# The code that a diverted function gets. It must be of the function's own kind, and close over as
# many variables. Its two texts in capitals are replaced by objects.
_DETOUR = """
def outer({cells}):
    {kind} detour(*arguments, **options):
        if False:
            [{cells}]
        instead = "INSTEAD"
        hide_frame = "HIDE_FRAME"
        try:
            return ({verb} instead(*arguments, **options))
        except BaseException as error:
            hide_frame(error)
            raise
    return detour
"""


class Tap:
    """Hands each request at one entrance to `begin`. For the adapters, it is a `RequestTap`."""

    def __init__(
        self, entrance: Entrance, begin: Callable[[HttpRequest], Exchange | None], changes: Changes
    ) -> None:
        self._begin, self._changes = begin, changes
        self._open: dict[int, Exchange] = {}  # by the id of its timeline
        if entrance.protocol == WSGI:
            _divert(changes, entrance.application, functools.partial(wsgi.call, self.begin))
        elif entrance.protocol == ASGI:
            added = entrance.root_path if entrance.adds_root_path else ""
            _divert(changes, entrance.application, functools.partial(asgi.call, self.begin, added))
        elif entrance.record:
            entrance.record(self, changes)

    def begin(
        self, method: str, scheme: str, target: str, headers: Iterable[tuple[str, str]]
    ) -> Exchange | None:
        """None for a websocket, and for a probe's own request."""
        probe = timeline.current.get()
        if probe is not None and probe.probing and not probe.finished:
            return None
        by_name = merged(headers)
        if by_name.get("upgrade", "").lower() == "websocket":
            return None
        path, _, query = target.partition("?")
        return self._begin(HttpRequest(method, scheme, path, query, by_name))

    def current(self) -> Exchange | None:
        return self._open.get(id(timeline.current.get()))

    def around(
        self,
        handle: Any,
        describe: Callable[..., Described],
        began: Callable[..., object] | None = None,
        ended: Callable[..., object] | None = None,
    ) -> None:
        async def call(original: Any, *arguments: Any, **options: Any) -> Any:
            exchange = None
            with faults.contained("recording a request"):
                if exchange := self.begin(*describe(*arguments)):
                    self._open[id(exchange.timeline)] = exchange
                    if began:
                        began(exchange, *arguments)
            try:
                if exchange is None:
                    return await original(*arguments, **options)
                with exchange.entered():
                    return await original(*arguments, **options)
            except BaseException as error:
                if exchange:
                    exchange.fail(error)
                patching.hide_frame(error)
                raise
            finally:
                if exchange:
                    del self._open[id(exchange.timeline)]
                    if ended:
                        faults.quietly(ended)(exchange, *arguments)
                    exchange.finish()

        _divert_function(self._changes, handle, call)


def _divert(changes: Changes, application: Any, instead: Callable[..., Any]) -> None:
    """Send the calls of a function, a method or an object to `instead(original, ...)`.

    A server may hold the application where we cannot replace it: in each open connection, or in C.
    So we change what a call of it does.
    """
    while type(application) is functools.partial:
        application = application.func
    if nesting.function_behind(application) is None:
        raise ProbeError(f"we cannot record {true_name(application)}, which is not Python code.")
    if type(application) is nesting.Method:
        application = application.__func__
    if type(application) is Function:
        _divert_function(changes, application, instead)
        return
    original, is_active = nesting.function_behind(application), True

    def for_this_object(one: object, /, *arguments: Any, **options: Any) -> Any:
        try:
            if one is application and is_active:
                return instead(original, one, *arguments, **options)
            return original(one, *arguments, **options)
        except BaseException as error:
            patching.hide_frame(error)
            raise

    def deactivate() -> None:  # in case the app has patched over us
        nonlocal is_active
        is_active = False

    changes.add(deactivate)
    detour = Function(_detour(original.__code__, 0, for_this_object), {})
    patching.replace(changes, type(application), "__call__", detour)


def _divert_function(changes: Changes, function: Any, instead: Callable[..., Any]) -> None:
    code = function.__code__
    original = Function(code, function.__globals__, closure=function.__closure__)
    detour = _detour(code, len(code.co_freevars), functools.partial(instead, original))

    def undo() -> None:
        if function.__code__ is detour:
            swaps.hand_over(original, function)
        if vars(function).get("__wrapped__") is original:
            del vars(function)["__wrapped__"]
            vars(function).update(vars(original))

    changes.add(undo)
    swaps.hand_over(function, original)
    vars(original).update(vars(function))
    vars(function)["__wrapped__"] = original  # so that its signature and source are still found
    function.__code__ = detour


def _detour(like: Any, cells: int, instead: Callable[..., Any]) -> Any:
    kind, verb = "def", ""
    if like.co_flags & codeflags.COROUTINE:
        kind, verb = "async def", "await"
    elif like.co_flags & codeflags.GENERATOR:
        verb = "yield from"
    names = [f"cell{number}" for number in range(cells)]
    scope: dict[str, Any] = {}
    source = _DETOUR.format(cells=", ".join(names), kind=kind, verb=verb)
    exec(compile(source, _detour.__code__.co_filename, "exec", dont_inherit=True), scope)
    code = scope["outer"](*names).__code__
    objects = {"INSTEAD": instead, "HIDE_FRAME": patching.hide_frame}
    constants = tuple(objects.get(one, one) for one in code.co_consts)
    return code.replace(co_consts=constants, co_name=like.co_name)
