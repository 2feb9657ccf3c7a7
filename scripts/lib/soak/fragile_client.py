"""A mix of calls to one fragile target. `fragile_client.py PID STOPS OTHERS SEED`.

It uses only the public interfaces, so that an earlier release can run it too.
"""

import random
import subprocess
import sys

import attach_repl

STOPPED = ["while 1: step()", "while 1:\n with slots: sum(range(50))"]
OTHERS = [
    "for _ in range(5000): (cycle := []).append(cycle)",
    "for _ in range(20): step(); print('mine'); time.sleep(0.001)",
    "probe.threads()",
    "probe.heap()",
    "detach",
]


def main(pid: int, stops: int, others: int, seed: int) -> None:
    rng = random.Random(seed)
    calls = rng.choices(STOPPED, k=stops) + [OTHERS[n % len(OTHERS)] for n in range(others)]
    rng.shuffle(calls)
    with attach_repl.connect(pid, attach_timeout=30) as app:
        for code in calls:
            if code == "detach":
                command = [sys.executable, "-I", "-m", "attach_repl", "detach", str(pid)]
                subprocess.run(command, check=True, capture_output=True)
            elif code in STOPPED:
                result = app.eval(code, timeout=0.01, check=False)
                assert result.error.kind == "timeout", result.to_dict()
                assert not result.error.still_running, result.to_dict()
                warned = any("lock may be left held" in note for note in result.notes)
                assert warned or app.eval("locks_are_free()").value, "a lock is held, with no note"
            else:
                printed = app.eval(code).stdout
                assert printed == ("mine\n" * 20 if "print" in code else ""), printed


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
