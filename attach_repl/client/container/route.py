"""How to get into one container, and a short memory of where each target led.

Finding a container takes three or four commands of its engine, and the memory spares a call all
but the `exec`. What we know of a container cannot change while it runs, so a remembered route holds
if the relay reports the same run of the same container.
"""

from __future__ import annotations

import binascii
import marshal
import os
import time

from ...errors import Failure
from ...server.shared import mounts, unix
from ...state import Folder, invoking_uid

# After this long we look again, and so notice a rename, or a second container for the same folder.
_REMEMBERED_FOR = 600  # seconds
_ENGINE_VARIABLES = ("ATTACH_REPL_ENGINE", "DOCKER_", "CONTAINER", "PATH")


class Route:
    def __init__(
        self,
        name: str,
        command: list[str],
        mounts: dict[str, str],
        checkouts: list[str],
        project: str,
        target: str = "",
        run: str = "",
    ) -> None:
        self.name = name  # the container's
        self.command = command  # from the engine's client to the interpreter inside
        self.mounts = mounts
        self.checkouts = checkouts
        self.project = project  # the host's folder that it was composed from, if any
        self.target = target  # what the user's target is called inside
        self.run = run  # tells this run of the container from the next

    def folder_on_host(self, folder: str) -> str:
        """Where the host has the files of an app that runs from `folder`; else `folder` itself."""
        below = (
            source
            for point, source in self.mounts.items()
            if mounts.relative(point, folder) is not None and os.path.isdir(source)
        )
        return mounts.to_host(self.mounts, folder) or self.project or next(below, folder)

    def for_the_host(self, message: str) -> str:
        """A message from inside, with the commands that it advises as the host must run them."""
        for command in ("detach", "doctor"):
            advised = f"`attach-repl {command}"
            message = message.replace(advised, f"{advised} --container {self.name}")
        return message.replace("Give the PID of one", f"Give --container {self.name} and one's PID")


def key(target: str, container: str) -> str:
    """All that decides where a target leads, besides what the engines are running."""
    try:
        here = os.getcwd()
    except OSError:  # it has been deleted
        here = ""
    home = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    context = binascii.crc32(unix.read(f"{home}/config.json"))
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_ENGINE_VARIABLES))
    return repr((target, container, here, context, variables))


def _memory() -> Folder | None:
    """None under sudo: root must not run a command from a file that the user can change."""
    return Folder(os.geteuid()) if invoking_uid() == os.geteuid() else None


def _path(folder: Folder, key: str) -> str:
    return f"{folder.root}/route-{binascii.crc32(ascii(key).encode()):08x}"


def recall(key: str) -> Route | None:
    try:
        if (folder := _memory()) and folder.exists():
            with open(_path(folder, key), "rb") as file:
                saved_key, saved_at, fields = marshal.load(file)
            if saved_key == key and 0 <= time.time() - saved_at < _REMEMBERED_FOR:
                return Route(**fields)
    except (Failure, OSError, EOFError, ValueError, TypeError):  # it is only a short cut
        pass
    return None


def remember(key: str, route: Route) -> None:
    try:
        if folder := _memory():
            folder.create()
            for entry in os.scandir(folder.root):
                if entry.name.startswith("route-"):
                    if entry.stat().st_mtime < time.time() - _REMEMBERED_FOR:
                        unix.remove(entry.path)
            with open(_path(folder, key), "wb") as file:
                file.write(marshal.dumps((key, time.time(), vars(route))))
    except (Failure, OSError):
        pass


def forget(key: str) -> None:
    if folder := _memory():
        unix.remove(_path(folder, key))
