"""Fit a probe's request to a Django app."""

from __future__ import annotations

import _contextvars

from ....inspect import app
from ....inspect.errors import ProbeError
from ....runtime.changes import Changes, Shared
from .conf import loaded_settings
from .connections import close_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....runtime.workspace import Workspace
    from ...base import (
        ProbeRequest,
    )


_user: _contextvars.ContextVar[Any] = _contextvars.ContextVar("user", default=None)


def prepare(request: ProbeRequest, workspace: Workspace, changes: Changes) -> None:
    """An allowed host, a CSRF token and the user. No session or last login is written."""
    if (found := loaded_settings()) is None:
        return
    workspace.at_end(close_all)
    headers, hosts = request.headers, [host.lstrip(".") for host in found.ALLOWED_HOSTS]
    if hosts and not {"*", "localhost"} & set(hosts):
        headers.setdefault("host", hosts[0])
    cookies = [headers["cookie"]] if "cookie" in headers else []
    if request.method not in ("GET", "HEAD"):
        name = found.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-").lower()
        pasted = dict(pair.strip().partition("=")[::2] for pair in "".join(cookies).split(";"))
        token = headers.setdefault(
            name, pasted.get(found.CSRF_COOKIE_NAME, "attachrepl".ljust(32, "0"))
        )
        if found.CSRF_COOKIE_NAME not in pasted:
            headers["cookie"] = "; ".join([*cookies, f"{found.CSRF_COOKIE_NAME}={token}"])
        if request.scheme == "https":
            headers.setdefault("referer", f"https://{headers.get('host', 'localhost')}/")
    if request.user is not None and app.loaded("django.contrib.auth.middleware"):
        user, model = request.user, app.loaded("django.contrib.auth").get_user_model()
        if isinstance(user, (str, int)):
            field = "pk" if isinstance(user, int) else model.USERNAME_FIELD
            user = model._default_manager.filter(**{field: user}).first()
        if not isinstance(user, model):
            raise ProbeError(
                f"there is no user {request.user!r}. Give a user, its name or its key."
            )
        _user.set(user)
        changes.use(_logging_in)
        request.user = None  # it is taken care of


def _log_in(changes: Changes) -> None:
    def get_user(original: Any, request: object) -> object:
        return _user.get() or original(request)

    async def aget_user(original: Any, request: object) -> object:
        return _user.get() or await original(request)

    auth = app.loaded("django.contrib.auth")
    for ours in (get_user, aget_user):
        if hasattr(auth, ours.__name__):
            changes.patch(auth, ours.__name__, ours)


_logging_in = Shared(_log_in)
