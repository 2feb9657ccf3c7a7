"""Ask a running Python dev process.

    with attach_repl.connect(":8000") as app:
        print(app.eval("User.objects.count()").value)

The names come from `api` when they are first used, because every command imports this file.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import (
        AttachError,
        Connection,
        Error,
        ErrorInfo,
        EvaluationError,
        EvaluationInterrupted,
        EvaluationTimeout,
        LostError,
        RefusedError,
        Result,
        UsageError,
        connect,
        eval_all,
    )

    __version__: str
else:  # hidden from type checkers, which would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import api

        globals()[name] = found = getattr(api, name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AttachError",
    "Connection",
    "Error",
    "ErrorInfo",
    "EvaluationError",
    "EvaluationInterrupted",
    "EvaluationTimeout",
    "LostError",
    "RefusedError",
    "Result",
    "UsageError",
    "__version__",
    "connect",
    "eval_all",
]
