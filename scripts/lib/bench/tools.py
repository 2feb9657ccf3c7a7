"""The tools that the benchmark compares, and how it times a whole process."""

from __future__ import annotations

import os
import random
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .. import toolchain
from ..targets import Target, plain_environ

K = TypeVar("K")
Row = tuple[str, str, str, str]  # what, target, us, and the peers
TARGET = Path(__file__).with_name("target.py")


class NoAnswer(Exception):
    """The command failed, hung, or gave a wrong answer."""


def interleaved(jobs: dict[K, Callable[[], float]], rounds: int) -> dict[K, float | None]:
    """Each job's median, with the jobs taking turns. None for one that gives no right answer."""
    samples: dict[K, list[float] | None] = {name: [] for name in jobs}
    # In a fixed order, a job can get the same core each time, and the cores may differ in speed.
    order = random.Random(0)
    for _ in range(rounds + 1):
        for name, job in order.sample(list(jobs.items()), len(jobs)):
            if (found := samples[name]) is not None:
                try:
                    found.append(job())
                except NoAnswer:
                    samples[name] = None
    # The first round fills the caches.
    return {name: found and statistics.median(found[1:]) for name, found in samples.items()}


@dataclass
class Tool:
    name: str
    words: Callable[[int, str], list[object]]
    typed: str = ""  # on its stdin, with {} for the expression
    python: Path | None = None  # for its targets, if it must be installed beside the app
    attach: Callable[[int], list[object]] | None = None  # if that is a command of its own

    def command(self, pid: int, name: str) -> tuple[list[object], str]:
        expression = f'__import__("__main__").{name}'
        return self.words(pid, expression), self.typed.format(expression)


def _peers_inside_the_app() -> list[Tool]:
    """Each has an environment of its own, since its .pth files would raise the floor."""
    flight, peeka = toolchain.environment("flight-profiler"), toolchain.environment("peeka")

    def dotted(expression: str) -> str:
        return expression.replace('__import__("__main__")', "__main__")

    def ask_flight(pid: int, code: str) -> list[object]:
        name = dotted(code).removeprefix("__main__.")
        return [flight / "flight_profiler", pid, "--cmd", f"getglobal __main__ {name}"]

    def ask_peeka(pid: int, code: str) -> list[object]:
        return [peeka / "peeka-cli", "inspect", "--action", "get", "--target", dotted(code)]

    return [
        Tool("flight-profiler", ask_flight, python=flight / "python"),
        Tool(
            "peeka",
            ask_peeka,
            python=peeka / "python",
            attach=lambda pid: [peeka / "peeka-cli", "attach", pid],
        ),
    ]


class Bench:
    """Us, installed from a wheel, and the peers, in throwaway environments under `folder`."""

    def __init__(self, folder: Path, peers: bool) -> None:
        self.folder = folder
        self.bin = toolchain.wheel(folder / "ours")
        self.other_bin = toolchain.wheel(folder / "other", "3.12")
        wanted = ["-r", toolchain.ROOT / "requirements/peers.txt"] * peers
        theirs = toolchain.create(folder / "peers", toolchain.MAIN, *wanted)
        self.python = theirs / "python"
        (folder / "tmp").mkdir()
        self.environ = {
            **plain_environ(),
            "ATTACH_REPL_DIR": str(folder / "state"),
            "TMPDIR": str(folder / "tmp"),
        }
        self.us = Tool("attach-repl", lambda pid, code: [self.bin / "attach-repl", pid, code])
        self.peers = peers * [
            Tool("pyvivo", lambda pid, code: [theirs / "pyvivo", "remote", pid, "eval", code]),
            Tool("pidprobe", lambda pid, code: [theirs / "pidprobe", "eval", pid, code]),
            Tool("pdb", lambda pid, _: [self.python, "-m", "pdb", "-p", pid], "p {}\n"),
            Tool(
                "zap-repl", lambda pid, code: [self.python, "-m", "zap_repl", "-p", pid, "-c", code]
            ),
            Tool("manhole", lambda pid, _: [theirs / "manhole-cli", pid], "{}\n"),
        ]
        if peers:
            self.peers += _peers_inside_the_app()
        self._attached: tuple[int, str] = (0, "")  # by a tool's `attach`: the PID and the socket
        self.tools = [self.us, *self.peers]

    def run(self, command: list[object], typed: str = "", expect: str = "") -> tuple[float, str]:
        """The seconds from its start to its end, and its output."""
        began = time.perf_counter()
        with subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self.environ,
            cwd=self.folder,
            text=True,
            start_new_session=True,
        ) as process:
            # communicate's own timeout would poll for the exit, in steps of up to a millisecond.
            signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGKILL))
            signal.alarm(5)
            output = process.communicate(typed)[0]
            signal.alarm(0)
        took = time.perf_counter() - began
        if expect not in output or process.returncode < 0:
            raise NoAnswer(output)
        return took, output

    def floor(self) -> float:
        return self.run([self.bin / "python", "-c", "pass"])[0]

    def ask(self, tool: Tool, pid: int) -> float:
        return self.attach(tool, pid) + self.run(*tool.command(pid, "counter"), expect="4242")[0]

    def attach(self, tool: Tool, pid: int) -> float:
        """Such a tool then talks to the one socket that it finds, so remove its last one."""
        if tool.attach is None or self._attached[0] == pid:
            return 0.0
        self.remove_socket()
        took, output = self.run(tool.attach(pid), expect='"socket"')
        self._attached = pid, re.findall(r'"socket": "(.*?)"', output)[0]
        return took

    def remove_socket(self) -> None:
        if socket := self._attached[1]:
            for path in Path(socket).parent.glob(f"{Path(socket).stem}.*"):
                path.unlink()
        self._attached = 0, ""

    def ours(self, *words: object, expect: str) -> float:
        return self.run([self.bin / "attach-repl", *words], expect=expect)[0]

    def start(self, *command: object, cwd: Path | None = None, port: int = 0) -> Target:
        return Target(command, cwd or self.folder, self.environ, port)

    def target(self, kind: str, tool: Tool) -> Target:
        target = self.start(tool.python or self.python, TARGET, kind, tool.name)
        target.wait_for_log("ready")
        if kind == "idle":
            target.wait_until_asleep()
        return target

    def first_call(self, tool: Tool, kind: str) -> float:
        with self.target(kind, tool) as target:
            return self.ask(tool, target.pid)
