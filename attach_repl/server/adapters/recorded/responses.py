"""The making of a response that is no success, and the exceptions that are ordinary answers."""

from __future__ import annotations

import sys

from ...events import exceptions, patching, sites
from ...events.timeline import Status, current
from ...inspect.attributes import class_name, inherited, stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...runtime.changes import Changes

_ANSWERS = {
    *("django.Http404", "django.PermissionDenied", "django.ValidationError"),
    *("fastapi.RequestValidationError", "wtforms.ValidationError", "wtforms.StopValidation"),
    *("marshmallow.ValidationError", "celery.TaskPredicate"),
}
_WITH_A_STATUS = {
    *("werkzeug.HTTPException", "starlette.HTTPException", "aiohttp.HTTPException"),
    *("rest_framework.APIException", "tornado.HTTPError", "litestar.HTTPException"),
    "sanic.SanicException",
}


def is_answer(error: BaseException, class_names: set[str]) -> bool:
    if class_names.isdisjoint(_WITH_A_STATUS):
        return not class_names.isdisjoint(_ANSWERS)
    fields = inherited(type(error)) | stored(error)
    status = fields.get("status_code") or fields.get("code") or 0
    return issubclass(type(status), int) and status < 500


def _made(_: object, response: Any, *__: object, **___: object) -> None:
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    timeline = current.get()
    if timeline is None or not isinstance(status, int) or status < 300:
        return
    site, text = sites.here(), ""
    if (error := sys.exc_info()[1]) is not None:
        text = f"{class_name(type(error))}: {exceptions.message_of(error)}".removesuffix(": ")
        if place := exceptions.raised_at(error):
            site = sites.Site(place)
    timeline.add(Status(int(status), text, site))


def _responses(name: str) -> Callable[[Changes, Any], None]:
    return lambda changes, module: patching.observe(
        changes, getattr(module, name), "__init__", _made
    )


HOOKS: dict[str, Callable[[Changes, Any], object]] = {
    "django.http.response": _responses("HttpResponseBase"),
    "werkzeug.sansio.response": _responses("Response"),
    "starlette.responses": _responses("Response"),
    "aiohttp.web_response": _responses("StreamResponse"),
}
