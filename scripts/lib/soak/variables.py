"""Read and assign a function's locals while its thread runs, and have it check all the others."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from .. import toolchain
from ..targets import Target, plain_environ

# `count`, `cell` and `items` move in step, so a write that rolls one back is caught at once. Each
# call is short, so that frames also end under our hands.
_TARGET = """
import sys, threading
sys.setswitchinterval(0.00005)
truth = [0]

def work():
    def inner():
        return cell, shared_knob
    count = cell = truth[0]
    items, knob, shared_knob = [count], ("knob", 0), ("knob", 0)
    for _ in range(20_000):
        truth[0] += 1
        count += 1
        cell += 1
        items = [items[0] + 1]
        if not truth[0] == count == inner()[0] == items[0] or knob[0] != shared_knob[0]:
            print("rolled back", truth, count, cell, items, knob)
            return

def forever():
    while True:
        work()

threading.Thread(target=forever, daemon=True).start()
print("ready")
sys.stdin.read()
"""
_CODE = """
frame, done, began = None, 0, truth[0]
while done < {times}:
    try:
        frame = frame or probe.frame("work")
        name = "knob" if done % 2 else "shared_knob"
        assert type(frame.items[0]) is int and getattr(frame, name)
        setattr(frame, name, ("knob", done))
        assert getattr(frame, name) == ("knob", done)
        done += 1
    except Exception as error:
        if not any(word in str(error) for word in ("has ended", "not under way", "no value")):
            raise
        frame = None
    if done % 500 == 0:
        time.sleep(0.001)
done, truth[0] > began
"""


def _one(version: str, times: int) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "target.py").write_text(_TARGET)
        with Target([toolchain.python(version), "target.py"], folder) as target:
            target.wait_for_log("ready\n")
            code = "import time" + _CODE.format(times=times)
            done = subprocess.run(
                [sys.executable, "-m", "attach_repl", str(target.pid), "--timeout=1800", code],
                env={**plain_environ(), "ATTACH_REPL_DIR": f"{folder}/state"},
                capture_output=True,
                text=True,
            )
            if (done.stdout, target.log, target.alive) == (
                f"=> ({times}, True)\n",
                "ready\n",
                True,
            ):
                return True
            status = target.process.poll()
            print(f"FAILED {version}, status {status}: {done.stderr[-500:]}\n{target.log[-500:]}")
            return False


def run(times: int) -> bool:
    failures = sum(not _one(version, times) for version in toolchain.VERSIONS)
    print(
        f"locals: {times:,} reads and writes on each of {len(toolchain.VERSIONS)} interpreters, "
        f"{failures} failures"
    )
    return not failures
