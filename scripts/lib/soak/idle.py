"""Attach to a target in each idle state, and check that its wait ends as if we had never come."""

from __future__ import annotations

import os
import signal
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from attach_repl.client.call import Client
from attach_repl.server.shared.messages import Options

from .. import idle_target
from ..targets import Target

_MAIN_THREAD_STATES = ("time.sleep", "Event.wait(timeout)", "input", "asyncio", "uvloop", "poll")


def _check(python: Path, name: str, main_thread: bool) -> None:
    state = idle_target.STATES[name]
    command = [python, idle_target.__file__, name]
    with tempfile.TemporaryDirectory() as folder, Target(command, Path(folder)) as target:
        os.environ["ATTACH_REPL_DIR"] = f"{folder}/state"
        target.wait_for_log("ready\n", 120)
        target.wait_until_asleep()
        client = Client(str(target.pid), attach_timeout=60)
        answer = client.evaluate("counter")
        if main_thread and name in _MAIN_THREAD_STATES:
            where = client.evaluate(
                "threading.get_native_id()", Options(timeout=60, main_thread=True)
            )
            assert where.outcome.repr == str(target.pid), where.to_json()
            target.wait_until_asleep()
        client.close()
        assert answer.outcome.repr == "3", answer.to_json()
        assert target.log == "ready\n", target.log
        if state.reads_stdin:
            target.type("go\n")
        else:
            target.process.send_signal(signal.SIGUSR1)
        assert (target.process.wait(60), target.log) == (0, f"ready\n{state.outcome}\n"), target.log


def run(
    label: str, python_for: Callable[[str], Path], names: Iterable[str], main_thread: bool
) -> bool:
    """`python_for` gives the interpreter for a state. `main_thread` tries that option too."""
    passed = failed = 0
    for name in names:
        try:
            _check(python_for(name), name, main_thread)
            passed += 1
        except Exception as error:
            print(f"FAILED {label} {name}: {error!r}", flush=True)
            failed += 1
    print(f"{label}: {passed} idle states answered and ended unchanged, {failed} did not")
    return not failed
