"""An app whose threads check their own work, for the soak of recordings. It prints only faults."""

from __future__ import annotations

import asyncio
import itertools
import logging
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

log = logging.getLogger("target")
pool = ThreadPoolExecutor(2)
tags = itertools.count()
connections = threading.local()
rounds = {"sync": 0, "async": 0, "closure": 0}


def make_counter() -> tuple[Callable[[], int], Callable[[], int]]:
    count = 0

    def write() -> int:
        nonlocal count
        count += 1
        return count

    def read() -> int:
        seen = count  # a tracer that writes this frame's variables back would undo a `write`
        return max(seen, count)

    return write, read


write, read = make_counter()


class Item:
    def __init__(self, tag: int) -> None:
        self.tag = tag


def ask(tag: int) -> int:
    if not hasattr(connections, "db"):
        connections.db = sqlite3.connect(":memory:")
    return int(connections.db.execute("select ?", (tag,)).fetchone()[0])


def twice(tag: int) -> Iterator[int]:
    for _ in range(2):
        yield ask(tag)


def fail(tag: int) -> None:
    raise KeyError(tag)


def common(tag: int) -> int:
    for _ in range(5):
        read()
    try:
        fail(tag)
    except KeyError as error:
        log.debug("%d", *error.args)
    return Item(tag).tag + sum(twice(tag))


def job(tag: int) -> int:
    return common(tag) + pool.submit(ask, tag).result()


async def async_job(tag: int) -> int:
    await asyncio.sleep(0)
    return common(tag) + await asyncio.get_running_loop().run_in_executor(pool, ask, tag)


def check(kind: str, found: int, expected: int) -> None:
    rounds[kind] += 1
    if found != expected:
        print(f"{kind}: {found} in place of {expected}")


def run_jobs() -> None:
    for tag in tags:
        check("sync", job(tag), 4 * tag)
        time.sleep(0.001)


async def run_async_jobs() -> None:
    while True:
        batch = [next(tags) for _ in range(5)]
        check("async", sum(await asyncio.gather(*map(async_job, batch))), 4 * sum(batch))
        await asyncio.sleep(0.002)


def run_writer() -> None:
    last = 0
    while True:
        now = write()
        check("closure", now, last + 1)
        last = now
        if now % 20 == 0:
            time.sleep(0.0001)


if __name__ == "__main__":
    sys.setswitchinterval(0.00005)
    for work in (run_jobs, run_jobs, run_writer):
        threading.Thread(target=work, daemon=True).start()
    print("ready")
    asyncio.run(run_async_jobs())
