"""The text that a way in makes the app run: `server/bootstrap.py`, and a call of it.

Compiling the bootstrap would be the longest pause that an attach causes. So the text carries the
bytecode for the app's version, once the installer or an earlier app of that version has cached it.
"""

from __future__ import annotations

import os
import struct

_PYC_HEADER = struct.Struct("<4sIII")  # the magic number, flags, and the source's time and size

# Like the bootstrap itself, this must let nothing raise: CPython would print it in the app's log.
_WITH_BYTECODE = """\
try:
    import _imp, sys
    files = sys.modules["_frozen_importlib_external"]
    code = {source!a}
    try:
        if files.MAGIC_NUMBER == {magic!a}:
            code = files.marshal.loads({bytecode!a})
            _imp._fix_co_filename(code, "<string>")
    except Exception:
        pass
    exec(code, globals())
    del code
    {call}
except Exception:
    pass
"""


def text(package: str, version: str, config: dict[str, object]) -> str:
    """`version` is the app's, such as "3.14t". A wrong guess costs only time."""
    with open(f"{package}/bootstrap.py", encoding="utf-8") as file:
        source, status = file.read(), os.fstat(file.fileno())
    call = f"arrive({config!a})"
    tag = "cpython-" + version.rstrip("t").replace(".", "")
    try:
        with open(f"{package}/__pycache__/bootstrap.{tag}.pyc", "rb") as cache:
            magic, *made_from = _PYC_HEADER.unpack(cache.read(_PYC_HEADER.size))
            if made_from == [0, int(status.st_mtime), status.st_size]:
                fields = {"magic": magic, "bytecode": cache.read(), "source": source, "call": call}
                return _WITH_BYTECODE.format(**fields)
    except (OSError, struct.error):
        pass
    return f"{source}\n{call}\n"
