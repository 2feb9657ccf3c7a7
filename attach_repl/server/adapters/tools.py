"""What the adapters' hooks share. It is loaded when one needs it."""

from __future__ import annotations

import posix
import sys

from ..inspect import app
from ..runtime import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from types import FrameType
    from typing import Any

Function = type(lambda: 0)
_INNER = ("app", "application", "wsgi_app", "asgi_app", "wsgi")


def patch(owner: Any, name: str, around: Callable[..., Any]) -> Callable[[], None]:
    """Send calls of a class's or module's function to `around(original, ...)`. Returns the undo.

    If the app has patched over ours by then, its patch stays, and ours only passes calls on.
    """
    original, inherited, active = getattr(owner, name), name not in vars(owner), True

    def patched(*arguments: object, **options: object) -> object:
        if active:
            return around(original, *arguments, **options)
        return original(*arguments, **options)

    def undo() -> None:
        nonlocal active
        active = False
        if vars(owner).get(name) is patched:
            delattr(owner, name) if inherited else setattr(owner, name, original)

    patched.__wrapped__ = original  # type: ignore[attr-defined]
    setattr(owner, name, patched)
    return undo


def quietly(look: Callable[..., object]) -> Callable[..., None]:
    """`look`, for the app to call: whatever goes wrong in it stays here."""

    def guarded(*arguments: object, **options: object) -> None:
        try:
            look(*arguments, **options)
        except Exception:
            pass

    return guarded


def observe(owner: Any, name: str, look: Callable[..., object]) -> Callable[[], None]:
    """Show `look` the arguments of each call, before it goes on as usual. Returns the undo."""
    guarded = quietly(look)

    def around(original: Any, *arguments: object, **options: object) -> object:
        guarded(*arguments, **options)
        return original(*arguments, **options)

    return patch(owner, name, around)


def submodule(name: str) -> Any:
    """Load a part of a framework that the app uses, as the framework itself would on demand."""
    import importlib

    return importlib.import_module(name)


def callers() -> Iterator[FrameType]:
    """Async SQLAlchemy runs in a greenlet, whose stack ends short of the code that awaits it."""
    yield from threads.stack(sys._getframe())
    greenlet = app.loaded("greenlet")
    if greenlet and hasattr(current := greenlet.getcurrent(), "__sqlalchemy_greenlet_provider__"):
        yield from threads.stack(current.parent.gr_frame)


def is_apps(frame: FrameType) -> bool:
    """Is it the project's code, or evaluated code?"""
    file = frame.f_code.co_filename
    return file.startswith(threads.EVALUATED) or (
        app.is_own_file(file) and not threads.is_ours(frame)
    )


def app_line(frames: Iterable[FrameType]) -> tuple[str, int] | None:
    """The file and line of the first of these frames that is the app's."""
    frame = next(filter(is_apps, frames), None)
    if frame is None:
        return None
    template = frame.f_globals.get("__jinja_template__")
    line = frame.f_lineno or 0
    return frame.f_code.co_filename, template.get_corresponding_lineno(line) if template else line


def place(file: str, line: int | None = None) -> str:
    """`file:line`, from the app's folder or from the folder of libraries."""
    try:
        file = file.removeprefix(posix.getcwd().rstrip("/") + "/")
    except OSError:  # the folder is gone
        pass
    for folder in ("site-packages/", "dist-packages/", app.STDLIB):
        file = file.rpartition(folder)[2]
    return f"{file}:{line}" if line else file


def held(one: Any) -> dict[str, Any]:
    """An object's attributes, or what a function closes over. Runs none of its code."""
    found = {}
    if type(one) is Function:
        for name, cell in zip(one.__code__.co_freevars, one.__closure__ or (), strict=True):
            try:
                found[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                pass
        return found
    for cls in type(one).__mro__:
        for name, slot in list(vars(cls).items()):
            kind = type(slot).__name__
            try:
                if name == "__dict__" and kind in ("getset_descriptor", "member_descriptor"):
                    found.update(slot.__get__(one).copy())
                elif kind == "member_descriptor" and "__slots__" in vars(cls):
                    found[name] = slot.__get__(one)
            except (AttributeError, TypeError):  # an empty slot
                pass
    return found


def onion(outer: object, core: Callable[[Any], bool]) -> Iterator[object]:
    """The WSGI or ASGI middleware from `outer` inward, up to the first that `core` accepts."""
    for _ in range(100):
        if outer is None or core(outer):
            return
        yield outer
        inside = held(outer)
        outer = next((inside[name] for name in _INNER if callable(inside.get(name))), None)


def in_transaction(connection: Any) -> bool | None:
    """What a database driver says of its connection; None if we cannot ask that driver."""
    if hasattr(connection, "is_in_transaction"):  # asyncpg
        return not connection.is_closed() and bool(connection.is_in_transaction())
    status = getattr(getattr(connection, "info", None), "transaction_status", None)  # psycopg
    return getattr(connection, "in_transaction", None) if status is None else status in (1, 2, 3)
