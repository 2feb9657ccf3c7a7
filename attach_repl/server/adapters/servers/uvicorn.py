"""uvicorn."""

from __future__ import annotations

from ...inspect import app
from ..base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any


class Uvicorn(Adapter):
    name = "uvicorn"

    def is_reloader(self, frame: FrameType) -> bool:
        return "/uvicorn/supervisors/" in frame.f_code.co_filename

    def served(self) -> Iterator[Any]:
        for config in app.instances(app.loaded("uvicorn.config").Config):
            if config.loaded:
                yield config.loaded_app

    def fallback_applications(self) -> Iterator[object]:
        for application in self.served():
            while type(application).__module__.startswith("uvicorn.middleware"):
                application = application.app
            yield application


ADAPTER = Uvicorn()
