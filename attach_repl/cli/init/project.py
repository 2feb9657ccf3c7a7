"""What kind of project is this? `init` fits its examples to that. Nothing here is run."""

from __future__ import annotations

import itertools
import re
from pathlib import Path
from typing import NamedTuple

from ...server.shared import unix

_WEB = re.compile(
    rb"(?i)\b(django|flask|fastapi|starlette|litestar|quart|sanic|tornado"
    rb"|aiohttp\W+(import )?web)\b"
)
_DECLARATIONS = (
    "pyproject.toml",
    "requirements*.txt",
    "requirements/*.txt",
    "Pipfile",
    "setup.cfg",
)
_SOURCES = ("*.py", "*/__init__.py", "*/main.py", "*/app.py", "*/manage.py", "src/*/*.py")
_MOST_FILES = 200


class Project(NamedTuple):
    is_web: bool
    is_django: bool
    has_compose: bool


def look_at(folder: Path) -> Project:
    files = itertools.chain.from_iterable(map(folder.glob, (*_DECLARATIONS, *_SOURCES)))
    texts = (unix.read(bytes(file)) for file in itertools.islice(files, _MOST_FILES))
    named = {found[1].lower() for text in texts for found in _WEB.finditer(text)}
    return Project(bool(named), b"django" in named, any(folder.glob("*compose*.y*ml")))
