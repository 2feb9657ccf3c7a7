"""Soak the wake-up where it is hardest: transfers and small stacks, musl, and arm64."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import debian, guest, idle_target, musl
from . import attach, attach_target, idle
from . import wake_target as hazards

# The wake-up on arm64 leaves a thread alone that is half way through a transfer.
ARM64_STATES = [name for name in idle_target.STATES if "half done" not in name]


def hazards_part(attaches: int, kills: int, seed: int) -> bool:
    """No client is killed on the transfers: one that dies in a stop cannot finish what it cut."""
    python = debian.python_on_new_glibc("3.12")

    def targets(kinds: Sequence[str]) -> list[list[object]]:
        return [[python, hazards.__file__, kind] for kind in kinds]

    return all(
        [
            attach.soak("transfers", targets([*hazards.TRANSFERS]), attaches // 2, 0, seed),
            attach.soak("stacks", targets([*hazards.STACKS]), attaches // 2, kills, seed),
        ]
    )


def musl_part(attaches: int, kills: int, seed: int) -> bool:
    targets = [[musl.python(), attach_target.__file__, kind] for kind in attach_target.KINDS]
    return all(
        [
            idle.run("musl", musl.idle, idle_target.STATES, main_thread=False),
            attach.soak("musl", targets, attaches, kills, seed),
        ]
    )


def arm64_part(attaches: int, kills: int, seed: int, states: Sequence[str] = ARM64_STATES) -> bool:
    """In the guest, as a normal user: 3.11 on a processor with SVE, and 3.14 on one without."""

    def in_a_guest(version: str, cpu: str) -> bool:
        job = json.dumps([version, attaches // 2, kills // 2, seed, list(states)])
        script = f"cd /job/checkout; as_dev python{version} -m lib.soak.wake </job/job.json"
        result = guest.run(script, {"job.json": job}, seconds=7200, cpu=cpu, steady_clock=True)
        print(result.output, end="", flush=True)
        return result.status == 0

    with ThreadPoolExecutor() as pool:
        results = pool.map(in_a_guest, guest.VERSIONS, (guest.MODERN_CPU, guest.PLAIN_CPU))
    return all(results)


def _in_the_guest(version: str, attaches: int, kills: int, seed: int, states: list[str]) -> bool:
    label, python = f"arm64 {version}", Path(sys.executable)
    targets = [[python, attach_target.__file__, kind] for kind in attach_target.KINDS]
    return all(
        [
            idle.run(label, lambda _: python, states, main_thread=True),
            attach.soak(label, targets[:attaches], attaches, kills, seed, workers=1),
        ]
    )


if __name__ == "__main__":
    sys.exit(not _in_the_guest(*json.load(sys.stdin)))
