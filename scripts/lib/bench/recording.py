"""The benchmark's rows for `probe.requests`, beside Kolo."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from .. import toolchain
from ..targets import Target, free_port
from .tools import Bench, Row, interleaved

_BATCH = 16
_MEMORY_REQUESTS = 100_000
# What each row is called, the code that starts it, and its targets from 3.12 on and before.
_MODES = [
    ("requests with SQL, HTTP and logs", "probe.requests()", 1.15, 1.15),
    ("with calls and values", "probe.requests(trace=True)", 1.5, 3.0),
    ("with lines", 'probe.requests(trace="lines")', 2.5, 4.0),
    ("after it has ended", 'probe.requests(trace="lines")', 1, 1),
]
_KOLO = {"with calls and values": "", "with lines": "line_events = true"}


def _site(bench: Bench, programs: Path, kolo_config: str | None = None) -> Target:
    project, port = Path(tempfile.mkdtemp(dir=bench.folder)), free_port()
    shutil.copy(Path(__file__).with_name("django_site.py"), project / "site_.py")
    if kolo_config is not None:
        (project / ".kolo").mkdir()
        (project / ".kolo/config.toml").write_text(kolo_config)
    flags = [] if kolo_config is None else ["kolo"]
    server = bench.start(programs / "python", "site_.py", port, *flags, cwd=project, port=port)
    server.wait_for_http()
    return server


def _cpu_per_page(server: Target, count: int = _BATCH) -> float:
    """The app's own clock, over all of its threads. Kolo saves a trace on another thread."""
    before = float(server.get("/ready"))
    for _ in range(count):
        assert "Can Add" in server.get("/")
    return (float(server.get("/ready")) - before) / count


def recording(bench: Bench, rounds: int) -> Iterator[Row]:
    for version in (toolchain.MAIN, "3.11"):
        with contextlib.ExitStack() as stack:
            names = ["unrecorded", "again", *(mode[0] for mode in _MODES)]
            sites = {n: stack.enter_context(_site(bench, toolchain.apps(version))) for n in names}
            for name, code, *_ in _MODES:
                bench.ours(sites[name].pid, code, expect="recording from now on")
            ended = sites["after it has ended"]
            _cpu_per_page(ended)
            bench.ours(ended.pid, "len(probe.requests(stop=True))", expect=f"=> {_BATCH + 2}")
            for name, config in _KOLO.items() if bench.peers else ():
                if config and version == "3.11":  # Kolo has no lines there
                    continue
                programs = toolchain.environment("kolo", version)
                sites[f"Kolo {name}"] = stack.enter_context(_site(bench, programs, config))
            jobs = {
                name: partial(_cpu_per_page, site, 2 if name == "Kolo with lines" else _BATCH)
                for name, site in sites.items()
            }
            times = {name: time or 0 for name, time in interleaved(dict(jobs), 4 * rounds).items()}
            for name, *_ in _MODES[:3]:  # each has really recorded
                bench.ours(sites[name].pid, "probe.requests()[-2].queries.total", expect="=> 2")
        plain = times["unrecorded"]
        noise = f"{plain * 1000:.2f} ms (a second process: {times['again'] / plain:.2f} x)"
        yield f"a Django page, unrecorded, {version}", "", noise, ""
        for name, _, *targets in _MODES:
            kolo = times.get(f"Kolo {name}")
            target = targets[0] if version == toolchain.MAIN else targets[1]
            peers = f"Kolo {kolo / plain:.1f} x" if kolo else ""
            yield (
                f"recording, {name}, {version}",
                f"{target} x",
                f"{times[name] / plain:.2f} x",
                peers,
            )


def recording_memory(bench: Bench, rounds: int) -> Iterator[Row]:
    """Most requests are small, to save time. The 200 before each reading are all of the page."""
    with _site(bench, toolchain.apps()) as server:
        _cpu_per_page(server, 200)
        memory = psutil.Process(server.pid).memory_info
        before, grown = memory().rss, []
        bench.ours(server.pid, "probe.requests(trace=True, seconds=7200)", expect="from now on")
        for _ in range(5):
            for _ in range(_MEMORY_REQUESTS // 5 - 1000):
                server.get("/ready")
            _cpu_per_page(server, 998)
            grown.append(f"{(memory().rss - before) / 1e6:.0f}")
        bench.ours(server.pid, "probe.requests()[-1].id", expect=f"=> {_MEMORY_REQUESTS}")
    what = f"memory of a recording with calls, after each fifth of {_MEMORY_REQUESTS:,} requests"
    yield what, "level, under 30 MB", f"{', '.join(grown)} MB", ""
