"""`attach-repl mcp [TARGET]`: serve MCP on stdio."""

from __future__ import annotations

import os
import signal

from ...client.call import parse_pid
from ...errors import Failure, Kind
from ..arguments import Arguments
from ..terminal import output

NEEDS_EXTRA = (
    "MCP needs the `mcp` extra: install again from attach-repl's checkout, "
    "as in `pip install '.[mcp]'`."
)


def run(arguments: Arguments) -> int:
    parse_pid(arguments.target)  # which refuses a bad target
    try:
        from mcp.server import MCPServer  # noqa: F401  (absent from the SDK's 1.x too)
    except ImportError:
        raise Failure(Kind.USAGE, NEEDS_EXTRA) from None
    from .tools import build

    # The SDK would go on waiting for stdin. Our sockets close with us, which stops evaluations.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if os.isatty(0):
        output.note("serving MCP on stdio, for an agent; Ctrl-D ends it. See --help.")
    build(arguments.target, arguments.container, arguments.attach_timeout).run("stdio")
    return 0
