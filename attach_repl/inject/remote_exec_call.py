"""The call itself. The target's own interpreter runs this file when ours is another version."""

import sys


def call(pid: int, script: str) -> str:
    """Returns "armed", or the error."""
    remote_exec = getattr(sys, "remote_exec", None)
    if remote_exec is None:
        return "Python {}.{} does not have it".format(*sys.version_info)
    try:
        remote_exec(pid, script)
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, PermissionError):
            cause = cause.__cause__ or cause.__context__
        return f"{type(cause or error).__name__}: {cause or error}"
    return "armed"


if __name__ == "__main__":
    print(call(int(sys.argv[1]), sys.argv[2]))
