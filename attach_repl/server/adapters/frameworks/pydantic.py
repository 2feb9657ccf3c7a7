"""pydantic-settings, and the `BaseSettings` of pydantic 1."""

from __future__ import annotations

from ...inspect import app, census
from ...inspect.attributes import class_name, own
from ..base import Adapter
from ..variables import as_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ...shared.devrule import Facts

_HOMES = ("pydantic_settings.main", "pydantic.env_settings", "pydantic.v1.env_settings")


class PydanticSettings(Adapter):
    name = "pydantic-settings"

    def settings(self) -> Facts:
        return {
            "settings": [
                (class_name(type(one)), as_variables(own(one), _prefix(type(one))))
                for one in _live()
            ]
        }


ADAPTER = PydanticSettings()


def _live() -> Iterator[Any]:
    for home in _HOMES:
        base = app.members(app.loaded(home)).get("BaseSettings")
        if base and type.__subclasses__(base):
            yield from census.instances(base, sure=True)


def _prefix(cls: Any) -> str:
    """What tells whose `host` a field is: the class's `env_prefix`, or its name."""
    config = getattr(cls, "model_config", None) or vars(cls.__config__)
    prefix = config.get("env_prefix") or class_name(cls)
    return str(prefix).upper().removesuffix("SETTINGS").removesuffix("CONFIG").strip("_")
