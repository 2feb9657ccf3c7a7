"""Find where requests enter the app."""

from __future__ import annotations

from ... import adapters
from ...adapters import nesting
from ...adapters.web import Entrance
from ...inspect import app, census
from ...inspect.attributes import Function
from ...inspect.errors import ProbeError
from ...inspect.wrappers import true_name
from ...runtime import control, threads


def entrances() -> list[Entrance]:
    """What the servers call. Under a server that no adapter knows, or none, it is a guess."""
    held = adapters.collect(lambda adapter: adapter.entrances())
    found = list({id(one.application): one for one in held}.values())
    if len(found) > 1:  # a process may run a second server, for its metrics say
        cores = adapters.applications()
        return [one for one in found if nesting.way_to(one.application, cores) is not None] or found
    return found or _guessed()


def given(application: object) -> Entrance:
    """For `app=`."""
    for entrance in adapters.collect(lambda adapter: adapter.entrances()):
        if entrance.application is application:
            return entrance
    if not callable(application):
        kind = type(application).__name__
        raise ProbeError(f"app= takes a WSGI or ASGI application, not a {kind}.")
    return Entrance(application, nesting.assumed_protocol(application))


def the_only() -> Entrance:
    found = entrances()
    if len(found) > 1:
        names = ", ".join(true_name(one.application) for one in found)
        raise ProbeError(f"this process has several apps ({names}). Choose one with app=.")
    if not found:
        raise ProbeError(
            "probe.request needs a WSGI or ASGI app, and found none. Name one with app=."
        )
    return found[0]


def _guessed() -> list[Entrance]:
    """The outermost of all that speaks WSGI or ASGI around the framework's or the project's app."""
    named = (one for scope in app.own_modules().values() for one in list(scope.values()))
    named_apps = list(filter(nesting.protocol_of, filter(callable, named)))
    cores = list(filter(nesting.protocol_of, adapters.applications())) or named_apps
    if not cores:
        return []
    holders = _holders([*named_apps, *census.callables()])
    found = {id(outer): outer for core in cores for outer in _outermost(core, holders)}
    if len(found) == 1:
        control.note(
            "no server that we know holds the app, so we took its outermost layer, "
            f"{true_name(*found.values())}. app= names another."
        )
    return [Entrance(one, nesting.assumed_protocol(one)) for one in found.values()]


def _holders(callables: list[object]) -> dict[int, list[object]]:
    """For each application's id, those that hold it."""
    speaks: dict[int, bool] = {}  # by the id of a class or of a function's code
    holders: dict[int, list[object]] = {}
    for outer in callables:
        if type(outer) is nesting.Method:
            continue
        kind = id(outer.__code__ if type(outer) is Function else type(outer))
        if kind not in speaks:
            speaks[kind] = bool(nesting.protocol_of(outer)) and not _is_evaluated_code(outer)
        if speaks[kind]:
            for inner in nesting.held_by(outer):
                held = inner.__self__ if type(inner) is nesting.Method else inner
                holders.setdefault(id(held), []).append(outer)
    return holders


def _is_evaluated_code(application: object) -> bool:
    file: str = nesting.function_behind(application).__code__.co_filename
    return file.startswith(threads.EVALUATED)


def _outermost(core: object, holders: dict[int, list[object]]) -> list[object]:
    """A framework's inner layers may hold it too, but then they are held in turn."""
    around, seen = [core], {id(core)}
    for layer in around:
        for outer in holders.get(id(layer), ()):
            if id(outer) not in seen:
                seen.add(id(outer))
                around.append(outer)
    return [layer for layer in around if id(layer) not in holders] or [core]
