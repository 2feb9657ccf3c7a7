"""Recordings are started, ended, left to expire and detached, in apps that check their own work."""

from __future__ import annotations

import json
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from attach_repl.client.call import Client
from attach_repl.server.shared.messages import Options

from .. import toolchain
from ..targets import Target, wait_for

_SOURCE = Path(__file__).with_name("recording_target.py")
_LINE = next(n for n, line in enumerate(_SOURCE.read_text().split("\n"), 1) if "seen =" in line)

# Each waits for its rows, and gives True if every event in them is its own job's.
_TRACE = """
def is_its_own(one):
    tag = one.timeline[0].args["tag"]
    tags = [row.args["tag"] for row in one.timeline if "tag" in row.get("args", ())]
    tags += [int(row.message) for row in [*one.logs, *one.errors]]
    return set(tags) == {{tag}} and [row.params for row in one.queries] == [[tag]] * 3
found = probe.trace({function}, count=8, lines={lines}).wait(60)
len(found) == 8 and all(map(is_its_own, found))"""
_CHECKED = [
    *(
        _TRACE.format(function=function, lines=lines)
        for function in ("job", "async_job")
        for lines in (False, True)
    ),
    "[w.result - w.args['tag'] for w in probe.watch(ask, 50).wait(60)] == [0] * 50",
    f"len(probe.at('main.py:{_LINE}', 'count', count=50).wait(60)) == 50",
    "len(probe.watch(Item, 20, attr='tag').wait(60)) == 20",
    "with probe.sql() as q: job(-1)\n[row.params for row in q] == [[-1]] * 3",
]
# These are still recording when the next step comes.
_LEFT_RUNNING = [
    "probe.errors(caught=True, seconds={seconds})",
    "probe.logs(seconds={seconds})",
    "probe.watch(__main__.read, when='ms > 1e6', seconds={seconds})",
    "probe.watch(__main__.write, when='False', seconds={seconds})",
    f"probe.at('main.py:{_LINE}', when='count < 0', seconds={{seconds}})",
    "probe.trace(job, count=20, lines=True, seconds={seconds})",
    "probe.trace(async_job, count=20, seconds={seconds})",
]
_LEFT_BEHIND = """
hooked = [sqlite3.Cursor.execute, logging.Logger.isEnabledFor, threading.Thread.start, pool.submit]
functions = [ask, job, async_job, make_counter, __main__.read, __main__.write]
tools = map(sys.monitoring.get_tool, range(6)) if hasattr(sys, "monitoring") else ()
[
    *(one.__name__ for one in hooked if hasattr(one, "__wrapped__")),
    *(f.__name__ for f in functions if "attach_repl" in repr(f.__code__.co_consts)),
    *filter(None, tools), *{"__setattr__"} & set(vars(Item)),
]"""


def _value(target: Target, code: str) -> object:
    client = Client(str(target.pid), attach_timeout=60)
    answer = client.evaluate(code, Options(timeout=90, value=True))
    client.close()
    assert answer.outcome.error is None, f"{code}\n{answer.to_json()}\n{target.log}"
    return json.loads(answer.outcome.value or "null")


def _command(target: Target, name: str) -> str:
    words = [str(toolchain.dev() / "attach-repl"), name, str(target.pid)]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def _soak(target: Target, steps: int, chance: random.Random) -> list[str]:
    """What was not true."""
    faults = []
    for step in range(steps):
        for code in chance.sample(_LEFT_RUNNING, 2):
            _value(target, code.format(seconds=chance.choice([0.01, 0.1, 1])) + "; 0")
        code = _CHECKED[step % len(_CHECKED)]
        if _value(target, code) is not True:
            faults.append(f"step {step} got its own events: {code}")
        if step % 4 == 3 or step == steps - 1:
            if " s ago, " in (report := _command(target, "doctor")):
                faults.append(f"the server had no fault of its own:\n{report}")
            _value(target, "; ".join(one.format(seconds=600) for one in _LEFT_RUNNING) + "; 0")
            _command(target, "detach")
            if left := _value(target, _LEFT_BEHIND):
                faults.append(f"detach left nothing behind: {left}")
    done = _value(target, "rounds")
    goes_on = f"all(rounds[kind] > count for kind, count in {done}.items())"
    wait_for(lambda: _value(target, goes_on), "every thread of the app to go on")
    if target.log != "ready\n":
        faults.append(f"the app found its work right:\n{target.log[:2000]}")
    return faults


def run(steps: int, seed: int) -> bool:
    """`steps` on each interpreter. A step starts three recordings, and every fourth detaches."""
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ATTACH_REPL_DIR"] = f"{scratch}/state"
        project = Path(scratch, "app")
        project.mkdir()
        shutil.copy(_SOURCE, project / "main.py")
        for version in toolchain.VERSIONS:
            with Target([toolchain.python(version), "main.py"], project) as target:
                target.wait_for_log("ready\n")
                faults += [f"{version}: {one}" for one in _soak(target, steps, random.Random(seed))]
    print(f"recordings: {steps * len(toolchain.VERSIONS):,} steps")
    for fault in faults:
        print(f"FAILED: not true on {fault}")
    return not faults
