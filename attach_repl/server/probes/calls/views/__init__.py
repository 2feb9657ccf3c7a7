"""The views of a timeline."""

from __future__ import annotations

from .events import Events
from .reading import Reading


class Recorded(Reading):
    @property
    def timeline(self) -> Events:
        return Events(self)
