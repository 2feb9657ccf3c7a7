"""Django's settings."""

from __future__ import annotations

from ....inspect import app

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def loaded_settings() -> Any:
    """The settings if the app has loaded them. Touching the lazy object would load them."""
    lazy = app.loaded("django.conf").settings
    return lazy if lazy.configured else None


def rest_framework() -> Any:
    """The views module of REST framework if the app uses it, else None.

    Django loads the URLs, and with them the views, only at its first request.
    """
    if "rest_framework" in loaded_settings().INSTALLED_APPS:
        return app.submodule("rest_framework.views")
    return app.loaded("rest_framework.views")
