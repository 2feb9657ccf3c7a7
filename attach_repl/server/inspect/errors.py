"""The exception with which a probe, or an adapter that works for one, declines to answer."""


class ProbeError(Exception):
    """A probe cannot answer. The message says why, and what to do."""

    __module__ = "builtins"  # so that it prints with no private package name
