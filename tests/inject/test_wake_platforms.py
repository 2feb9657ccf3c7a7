"""Short forms of the soaks on musl and in the arm64 guest."""

import os

import pytest
from lib import guest, musl, toolchain
from lib.soak import wake
from support import need, needs_wake

pytestmark = [needs_wake, pytest.mark.timeout(1200)]


@pytest.fixture(autouse=True)
def _restore_the_environment(monkeypatch):
    """The soak gives each target a state folder, through this variable."""
    monkeypatch.setenv("ATTACH_REPL_DIR", os.devnull)


def test_a_short_soak_on_musl(capfd):
    for loop in toolchain.LOOPS:
        need(musl.idle, loop)
    passed = wake.musl_part(attaches=28, kills=7, seed=1)
    report = capfd.readouterr().out
    assert passed and "28 idle states" in report and "28 attaches" in report, report


def test_main_thread_on_musl_waits_for_the_app_to_run_python(script, repl):
    """musl has no frame tables, so we cannot tell whose wait it is."""
    source = "import threading, time\nprint('ready')\ninput()\nwhile True: time.sleep(0.01)"
    target = script(source, python=need(musl.python))
    assert repl(target, "--main-thread", "--timeout=0.5", "1").code == 124
    target.type("\n")
    assert repl.value(target, "--main-thread", "threading.get_native_id()") == target.pid


def test_a_short_soak_on_arm64(capfd):
    need(guest.image)
    states = ["Event.wait(timeout)", "libc.sleep", "libc.epoll_wait", "poll"]
    passed = wake.arm64_part(attaches=4, kills=2, seed=1, states=states)
    report = capfd.readouterr().out
    assert passed and report.count("4 idle states") == report.count("2 attaches") == 2, report
