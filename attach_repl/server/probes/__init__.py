"""`probe`: one call for each question that people ask a running app.

A family of probes is a file here, and loads when one of its calls is first used. What a probe
knows of a framework, it gets from that framework's adapter.
"""

from __future__ import annotations

from ..shared.catalog import PROBES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FAMILIES = {
    **dict.fromkeys(("instances", "subclasses", "heap"), "state.objects"),
    **dict.fromkeys(("routes", "middleware"), "web.assembly"),
    **dict.fromkeys(("threads", "tasks"), "state.activity"),
    **dict.fromkeys(("reload", "undo"), "code.reload"),
    **{name: f"calls.{name}" for name in ("watch", "sql", "errors")},
    "where": "code.where",
    "cache": "state.cache",
    "request": "web.request",
}


class ProbeError(Exception):
    """A probe cannot answer. The message says why, and what to do."""

    __module__ = "builtins"  # so that it prints with no private package name


def _listing() -> str:
    lines = [
        f"{call:<33} {question}" if len(call) <= 33 else f"{call}\n{'':<33} {question}"
        for call, question, _ in PROBES.values()
    ]
    return "\n".join([*lines, "", "help(probe.NAME) has the details and an example."])


class Probe:
    __doc__ = _listing()

    def __getattr__(self, name: str) -> Any:
        if name not in PROBES:
            raise AttributeError(f"there is no probe.{name}; there are {', '.join(PROBES)}")
        call = getattr(__import__(_FAMILIES.get(name, name), globals(), None, ["*"], 1), name)
        if call.__module__ != "probe":
            call.__module__ = "probe"
            call.__doc__ = _manual(call.__doc__ or PROBES[name][1], PROBES[name][2])
        return call

    def __dir__(self) -> list[str]:
        return list(PROBES)

    def __repr__(self) -> str:
        return f"The probes:\n{_listing()}"


def _manual(text: str, example: str) -> str:
    """Before 3.13 a docstring keeps its indent."""
    margin = "    " if "\n\n    " in text and "\n\n" not in text.replace("\n\n ", "") else ""
    lines = [line.removeprefix(margin) for line in text.rstrip().split("\n")]
    return "\n".join([*lines, "", "Example:", f"    {example}"])


probe = Probe()
