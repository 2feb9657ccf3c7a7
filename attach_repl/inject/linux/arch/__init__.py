"""All that depends on the processor.

To add one, write a file of its name with a subclass of `base.Stop` called `Stop`, list it in
`linux.PROCESSORS`, and give it its own argument in docs/wake-up.md.
"""

from __future__ import annotations

from .base import Stop

__all__ = ["Stop", "stop_class"]


def stop_class(processor: str) -> type[Stop]:
    found: type[Stop] = __import__(processor, globals(), level=1).Stop
    return found
