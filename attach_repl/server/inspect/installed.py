"""Packages that were installed from a checkout on this machine, as by `pip install .`.

An installer records the origin in the package's `direct_url.json`, and its files in `RECORD`.
"""

from __future__ import annotations

import posix

from ..shared import unix

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_FOLDERS = ("", "src/", "lib/")


def files_of(info: str, origin: bytes) -> dict[str, str]:
    """The checkout of each file of a `.dist-info` folder, by the file's path in site-packages."""
    path = _unquoted(origin.partition(b'"file://')[2].partition(b'"')[0])
    if path.endswith((".whl", ".tar.gz")):  # built in the checkout's `dist`
        path = path.rpartition("/dist/")[0]
    # An editable package runs from the checkout itself. conda's name a folder of its builders.
    is_editable = b'"editable":true' in origin.replace(b" ", b"")
    if is_editable or not path or not any(_exists(f"{path}/{name}") for name in _PROJECT_FILES):
        return {}
    record = unix.read(f"{info}/RECORD", 16 << 20).decode("utf-8", "replace")
    return {line.rsplit(",", 2)[0].strip('"'): path for line in record.splitlines()}


def in_checkout(checkout: str, name: str) -> str | None:
    """The file that was installed as `name`."""
    return next(filter(_exists, (f"{checkout}/{part}{name}" for part in _SOURCE_FOLDERS)), None)


def _exists(path: str) -> bool:
    return posix.access(path, posix.F_OK)


def _unquoted(url: bytes) -> str:
    first, *escaped = url.split(b"%")
    data = first + b"".join(bytes([int(part[:2], 16)]) + part[2:] for part in escaped)
    return data.decode("utf-8", "surrogateescape")
