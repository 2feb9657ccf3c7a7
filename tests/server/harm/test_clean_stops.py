"""A clean stop skips no release, and any other says so."""

import pytest
from lib import toolchain
from lib.targets import wait_for
from support import needs_wake

import attach_repl

pytestmark = needs_wake
LOCKS = """
import logging, queue, threading, time
slots, jobs, log = threading.Semaphore(1), queue.Queue(), logging.getLogger("x")
log.addHandler(handler := logging.StreamHandler(open("/dev/null", "w")))
def free():
    return slots._value == 1 and not jobs.mutex.locked() and handler.lock.acquire(False)
print("ready")
time.sleep(3600)
"""
LOOPS = [
    "while 1:\n with slots: sum(range(50))",
    "while 1: jobs.put(1); jobs.get(); log.error('x')",
    "def f():\n for _ in iter(int, 1):\n  with slots: pass\nf()",
    "[(jobs.put(1), jobs.get()) and 0 for _ in iter(int, 1) if not jobs.empty()]",
    "while 1:\n try:\n  with slots: time.sleep(0.001)\n except BaseException: pass",
]


@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_repeated_stops_leave_every_lock_free(script, repl, monkeypatch, version):
    monkeypatch.setenv("ATTACH_REPL_DIR", str(repl.folder))
    with attach_repl.connect(script(LOCKS, version).pid) as app:
        for code in LOOPS * 8:
            result = app.eval(code, timeout=0.02, check=False)
            assert (result.error.kind, result.notes) == ("timeout", []), code
            assert app.eval("free() and not handler.lock.release()").value is True, code


def test_no_statement_begins_after_the_timeout(app, repl):
    call = repl(app, "--timeout=0.1", "time.sleep(0.3)\n__main__.counter = 0")
    assert call.code == 124 and repl.value(app, "counter") == 3


def test_a_lock_taken_by_hand_and_a_caught_interruption_get_the_note(script, repl):
    app = script(LOCKS.replace("print(", "def spin():\n while 1: pass\nprint("))
    for code in ("slots.acquire()\nwhile 1: pass", "try: spin()\nexcept BaseException: pass"):
        assert "lock may be left held" in repl(app, "--timeout=0.1", code).err


def test_an_import_gets_longer_to_finish(script, project, repl):
    (project / "slow.py").write_text("import __main__\nwhile __main__.counter: pass\nwhole = True")
    app = script()
    call = repl(app, "--timeout=0.3", "import slow\n__main__.after = 1")
    assert call.code == 124 and "it is importing" in call.err
    repl(app, "__main__.counter = 0")
    wait_for(lambda: repl.value(app, "hasattr(sys.modules['slow'], 'whole')"))
    assert repl.value(app, "hasattr(__main__, 'after')") is False


def test_the_checks_change_no_meaning(app, repl):
    code = """
from __future__ import annotations
import pickle
def f(n: missing):
    "doc"
    return [x * y for x in range(n) if x for y in (1, 2)]
class C:
    "doc"
    for k in "a": pass
__main__.moved = type(f)(f.__code__, {})
f.__doc__, C.__doc__, moved(3), probe.where(f)[0].changed"""
    assert repl.value(app, code) == ["doc", "doc", [1, 2, 2, 4], False]


def test_a_lock_taken_by_hand_in_an_earlier_calls_function_gets_the_note(script, repl):
    app = script(LOCKS)
    define = "def f():\n slots.acquire()\n while 1: pass\n slots.release()"
    assert repl(app, "--session=s", define).code == 0
    assert "lock may be left held" in repl(app, "--session=s", "--timeout=0.1", "f()").err
