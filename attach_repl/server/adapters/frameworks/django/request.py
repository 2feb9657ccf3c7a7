"""Fit a probe's request to a Django app."""

from __future__ import annotations

from ....runtime.changes import Changes
from . import login
from .conf import loaded_settings
from .connections import close_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....runtime.workspace import Workspace
    from ...base import ProbeRequest

_CSRF_TOKEN = "attachrepl".ljust(32, "0")  # any will do, if the cookie and the header agree


def prepare(request: ProbeRequest, workspace: Workspace, changes: Changes) -> None:
    """An allowed host, a CSRF token and the user."""
    if (found := loaded_settings()) is None:
        return
    workspace.at_end(close_all)
    headers, hosts = request.headers, [host.lstrip(".") for host in found.ALLOWED_HOSTS]
    if hosts and not {"*", "localhost"} & set(hosts):
        headers.setdefault("host", hosts[0])
    cookies = [headers["cookie"]] if "cookie" in headers else []
    if request.method not in ("GET", "HEAD") and not request.is_as_recorded:
        name = found.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-").lower()
        pasted = dict(pair.strip().partition("=")[::2] for pair in "".join(cookies).split(";"))
        token = headers.setdefault(name, pasted.get(found.CSRF_COOKIE_NAME, _CSRF_TOKEN))
        if found.CSRF_COOKIE_NAME not in pasted:
            headers["cookie"] = "; ".join([*cookies, f"{found.CSRF_COOKIE_NAME}={token}"])
        if request.scheme == "https":
            headers.setdefault("referer", f"https://{headers.get('host', 'localhost')}/")
    if request.user is not None and login.is_possible():
        login.log_in(request.user, workspace, changes)
        request.user = None  # it is taken care of
