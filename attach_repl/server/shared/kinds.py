"""The kinds of failure, as `--json` names them, each with the command's exit code."""

from __future__ import annotations


class Kind(str):
    """An enumeration in all but its base: `enum` is too slow an import for a warm call."""

    exit_code: int

    EXCEPTION: Kind  # the code raised, or does not parse
    USAGE: Kind  # a bad argument, or input past a limit
    REFUSED: Kind  # another user's process, not a dev process, or one that opted out
    ATTACH: Kind  # the process could not be reached, and no code ran
    LOST: Kind  # the process went away after the code was sent
    TIMEOUT: Kind
    INTERRUPTED: Kind

    @staticmethod
    def named(name: str) -> Kind:
        """Raises KeyError for a name that is no kind's."""
        return _BY_NAME[name]


_BY_NAME: dict[str, Kind] = {}


def _define(name: str, exit_code: int) -> Kind:
    kind = _BY_NAME[name] = Kind(name)
    kind.exit_code = exit_code
    return kind


Kind.EXCEPTION = _define("exception", 1)
Kind.USAGE = _define("usage", 2)
Kind.REFUSED = _define("refused", 3)
Kind.ATTACH = _define("attach", 4)
Kind.LOST = _define("lost", 5)
Kind.TIMEOUT = _define("timeout", 124)
Kind.INTERRUPTED = _define("interrupted", 130)
