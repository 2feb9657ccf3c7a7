"""The call itself. The target's own interpreter runs this file when ours is another version."""

import sys

# The outcomes. As exit statuses, they stay clear of those that Python itself gives.
ARMED, DENIED, TURNED_OFF, FAILED = 0, 13, 14, 15


def call(pid: int, script: str) -> tuple[int, str]:
    """The outcome, and the error's text."""
    remote_exec = getattr(sys, "remote_exec", None)
    if remote_exec is None:
        return FAILED, "Python {}.{} does not have it".format(*sys.version_info)
    try:
        remote_exec(pid, script)
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, PermissionError):
            cause = cause.__cause__ or cause.__context__
        if cause:
            return DENIED, str(cause)
        turned_off = "not enabled in the remote" in str(error)  # CPython gives no other sign
        return TURNED_OFF if turned_off else FAILED, f"{type(error).__name__}: {error}"
    return ARMED, ""


if __name__ == "__main__":
    outcome, text = call(int(sys.argv[1]), sys.argv[2])
    print(text)
    sys.exit(outcome)
