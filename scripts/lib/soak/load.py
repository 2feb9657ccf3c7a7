"""Many clients evaluate in one server while it serves requests on loopback."""

from __future__ import annotations

import collections
import os
import random
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from attach_repl.client import auditlog
from attach_repl.client.call import Client
from attach_repl.server.shared.messages import Options
from attach_repl.state import Folder

from .. import toolchain
from ..targets import Target, fetch, free_port, wait_for

CLIENTS = 64
_ROUNDS = 5
_WEIGHTS = {
    "session": 400,
    "value": 250,
    "print": 200,
    "error": 100,
    "await": 45,
    "timeout": 3,
    "kill": 2,
}
_ALLOWED_GROWTH = 4 << 20


def _one(kind: str, token: str, named: Client, plain: Client, last: list[str]) -> None:
    """One evaluation, whose answer must be this caller's."""
    if kind == "session":
        answer = named.evaluate(f"was = globals().get('mine', ''); mine = {token!r}; was")
        assert answer.outcome.repr == repr(last[0]), answer.to_json()
        last[0] = token
    elif kind == "print":
        answer = plain.evaluate(f"for _ in range(3): print({token!r})")
        assert "".join(answer.stdout) == f"{token}\n" * 3, answer.to_json()
    elif kind == "error":
        answer = plain.evaluate(f"raise ValueError({token!r})")
        assert (answer.kind, answer.outcome.message) == ("exception", token), answer.to_json()
    elif kind == "timeout":
        answer = named.evaluate(f"while {token!r}: pass", Options(timeout=0.02))
        assert answer.kind == "timeout" and not answer.outcome.still_running, answer.to_json()
    elif kind == "kill":
        plain.close()  # so that there is room for its connection
        code = f"print({token!r})\nwhile True: time.sleep(0.001)"
        command = [toolchain.dev() / "attach-repl", plain.target, "--attach-timeout=60", code]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
            assert client.stdout
            line = client.stdout.readline()
            client.kill()
        assert line == f"{token}\n"
    else:
        answer = plain.evaluate(
            f"await asyncio.sleep(0, {token!r})" if kind == "await" else repr(token)
        )
        assert answer.outcome.repr == repr(token), answer.to_json()


def _client(pid: int, number: int, tokens: list[str], last: list[str], seed: int) -> list[str]:
    named, plain = (
        Client(str(pid), f"s{number}", attach_timeout=60),
        Client(str(pid), attach_timeout=60),
    )
    kinds = random.Random(seed).choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=len(tokens))
    for kind, token in zip(kinds, tokens, strict=True):
        (plain if kind in ("session", "timeout") else named).close()  # one connection each
        _one(kind, token, named, plain, last)
    named.close()
    plain.close()
    return kinds


def _at_rest(process: psutil.Process, sessions: int, apps_threads: int) -> tuple[int, int, int]:
    wait_for(lambda: process.num_threads() <= apps_threads + 1 + sessions, "our threads to end")
    return process.memory_info().rss, process.num_threads(), process.num_fds()


def run(evaluations: int, seed: int) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ATTACH_REPL_DIR"] = f"{scratch}/state"
        project = shutil.copytree(toolchain.ROOT / "tests/apps/fastapi", Path(scratch, "app"))
        port = free_port()
        command = [toolchain.apps() / "uvicorn", "main:app", "--port", port, "--no-access-log"]
        with Target(command, project, port=port) as server:
            server.wait_for_http()
            return _soak(server, evaluations, seed)


def _soak(server: Target, evaluations: int, seed: int) -> bool:
    process, log = psutil.Process(server.pid), server.log
    apps_threads = process.num_threads()
    statuses: collections.Counter[int] = collections.Counter()
    kinds: collections.Counter[str] = collections.Counter()
    tokens = [f"<{number}>" for number in range(evaluations)]
    last = [[""] for _ in range(CLIENTS)]
    levels = []

    def load(stop: threading.Event) -> None:
        while not stop.wait(0.002):
            statuses[fetch(server.port)[0]] += 1

    for part in range(_ROUNDS):
        stop = threading.Event()
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            pool.submit(load, stop)
            try:
                jobs = [
                    pool.submit(
                        _client,
                        server.pid,
                        n,
                        tokens[part::_ROUNDS][n::CLIENTS],
                        last[n],
                        seed + part * CLIENTS + n,
                    )
                    for n in range(CLIENTS)
                ]
                for job in jobs:
                    kinds.update(job.result())
            finally:
                stop.set()
        levels.append(_at_rest(process, CLIENTS, apps_threads))

    records = list(auditlog.evaluations(Folder(os.geteuid())))
    logged = [f"<{record['code'].partition('<')[2].partition('>')[0]}>" for record in records]
    (_, threads, descriptors), (memory, *_), final = levels[1], levels[-2], levels[-1]
    checks = {
        "every evaluation is logged once": sorted(logged) == sorted(tokens),
        "every evaluation has an outcome": all(record["outcome"] for record in records),
        "no request failed": set(statuses) == {200},
        "the app's log is unchanged": server.log == log,
        "memory levels off": final[0] - memory < _ALLOWED_GROWTH,
        "threads and descriptors level off": final[1] <= threads and final[2] <= descriptors,
    }
    print("load:", ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()))
    print(
        f"load: {len(records):,} logged, {statuses.total():,} requests, {statuses[200]:,} gave 200"
    )
    print(
        "load: MB, threads, descriptors after each fifth:", *((m >> 20, t, d) for m, t, d in levels)
    )
    for check, held in checks.items():
        if not held:
            print(f"FAILED: not true that {check}")
    return all(checks.values())
