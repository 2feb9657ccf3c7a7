"""Which Python a process is, found without disturbing it."""

from __future__ import annotations

import os
import sys

from ..errors import Failure
from . import advice
from .linux import elf
from .linux.memory import Memory


class Interpreter:
    def __init__(self, pid: int, exe: str, version: str) -> None:
        self.pid = pid
        self.exe = exe
        self.version = version  # such as "3.14t"; empty where only the executable itself can tell

    @property
    def has_remote_exec(self) -> bool:
        return not self.version or int(self.version.rstrip("t").split(".")[1]) >= 14


def inspect(pid: int, exe: str) -> Interpreter:
    """Raises Failure if it is no Python that we support, or if the system will not let us look."""
    name = os.path.basename(exe) or "?"
    if name.lower().startswith("pypy"):
        raise Failure("attach", f"process {pid} is PyPy. Run the app on CPython 3.10 or later.")
    version: str | None = "" if name.lower().startswith("python") else None
    if sys.platform == "linux":
        try:
            with Memory(pid) as memory:
                image = find_python(memory)
                version = _version(memory, image) if image else None
        except PermissionError:
            raise advice.denied(pid) from None
        except (OSError, elf.BadImage):
            version = None
    if version is None:
        raise Failure("attach", f"process {pid} ({name}) is no Python. See `attach-repl ls`.")
    if version == "old":
        message = f"process {pid} is Python 3.9 or older. Run the app on CPython 3.10 or later."
        raise Failure("attach", message)
    return Interpreter(pid, exe, version)


def find_python(memory: Memory) -> elf.Image | None:
    images = (image for _, image in memory.images("libpython"))
    return next((image for image in images if image.find("PyGILState_Ensure")), None)


def _version(memory: Memory, image: elf.Image) -> str:
    if number := image.find("Py_Version"):  # since 3.11
        _, _, minor, major = memory.read(number.start, 4)
        return f"{major}.{minor}" + "t" * bool(image.find("_Py_DecRefShared"))
    return "3.10" if image.find("PyGC_Enable") else "old"
