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
