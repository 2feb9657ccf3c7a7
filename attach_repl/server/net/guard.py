"""The owner check and the dev rule, as seen from inside: at the start, and at every request."""

from __future__ import annotations

import posix
import sys

from .. import adapters
from ..shared import commands, devrule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..shared.devrule import Facts


class Guard:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._judged: object = None
        self._refusal = ""

    def refusal(self) -> str:
        """Why this process may not be asked, if it may not."""
        pid = posix.getpid()
        uids: tuple[int, ...] = posix.getuid(), posix.geteuid()
        if sys.platform == "linux":
            uids = posix.getresuid()
        if min(uids) != max(uids):
            return f"process {pid} runs with the rights of more than one user."
        raw = _raw_environ()
        settings = adapters.collect("settings")
        if (raw, settings) != self._judged:
            environ = {_text(name): _text(value) for name, value in raw.items()}
            facts = self.facts.copy()
            for found in settings:
                facts.update(found)
            verdict = devrule.decide(facts, environ, inside=True)
            self._refusal = devrule.refusal(pid, verdict, commands.opt_out(sys.orig_argv, environ))
            self._judged = raw, settings
        return self._refusal


def _raw_environ() -> dict[object, object]:
    environ = getattr(sys.modules.get("os"), "environ", posix.environ)
    return dict(getattr(environ, "_data", environ))  # `_data` copies in one step, with no decoding


def _text(value: object) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
