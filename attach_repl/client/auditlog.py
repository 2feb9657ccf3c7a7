"""Read the audit log that `server.audit` writes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from ..errors import Failure, Kind
from ..server.shared import audit, jsontext
from ..state import Folder

Record = dict[str, Any]
_START = b'{"v": '  # inside a record every quote is escaped, so this begins one
_RECENT = 1 << 20


def _read(folder: Folder, name: str, tail: int = 0) -> bytes:
    try:
        with folder, open(f"{folder.root}/{name}", "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - tail) if tail else 0)
            return file.read()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise Failure(Kind.ATTACH, f"cannot read the audit log: {error}") from None


def _parse(text: bytes) -> Record | None:
    """A record that a full disk cut short gives None, and does not spoil the next one."""
    try:
        record: Record = json.loads(_START + text.partition(b"\n")[0])
    except ValueError:
        return None
    return record if {"event", "id", "time"} <= record.keys() else None


def evaluations(folder: Folder) -> Iterator[Record]:
    """Each `eval` record with its outcome merged in (None while there is none), newest first."""
    if not folder.is_private(folder.root):
        return
    rotated = sorted(n for n in os.listdir(folder.root) if n.startswith(audit.ROTATED.decode()))
    outcomes: dict[str, Record] = {}
    for name in reversed([*rotated, audit.CURRENT.decode()]):
        for record in filter(None, map(_parse, reversed(_read(folder, name).split(_START)))):
            event = record.pop("event")
            if event == "outcome":
                outcomes[record["id"]] = record
            elif event == "eval":
                end = outcomes.pop(record["id"], {})
                yield record | {
                    key: end.get(key) for key in ("outcome", "error_type", "elapsed_ms")
                }


def recent(folder: Folder, session: str) -> Iterator[Record]:
    """The latest `eval` records of a session, newest first."""
    wanted = f'"session": {jsontext.quote(session)}'.encode()
    texts = reversed(_read(folder, audit.CURRENT.decode(), _RECENT).split(_START))
    return filter(None, (_parse(text) for text in texts if wanted in text))
