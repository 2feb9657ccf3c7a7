"""What threads, tasks and greenlets wait for, and what looks wrong among them."""

import pytest
from lib import toolchain
from lib.targets import wait_for
from support import need

STUCK = """
import asyncio, queue, threading, time
a, b, r, s, gone, lent = (threading.Lock(), threading.Lock(), *(threading.RLock() for _ in "rsg"),
                          threading.Lock())
forks, jobs, changed = [threading.Lock() for _ in range(3)], queue.Queue(), threading.Condition()
patient, hasty = threading.Lock(), threading.Lock()
ready = threading.Barrier(11, action=lambda: print("ready"))
taken = threading.Event()

def first():
    with a:
        ready.wait()
        with threading.Lock(), b:
            pass
def second():
    b.acquire()
    ready.wait()
    a.acquire()
def recorded(mine, other):
    with mine:
        ready.wait()
        with other: pass
def dine(n):
    with forks[n]:
        ready.wait()
        with forks[(n + 1) % 3]:
            pass
def timed(mine, other):
    with mine:
        ready.wait()
        other.acquire(timeout=3600)
def idle():
    password = "hunter2"
    jobs.get()
def notified():
    with changed:
        changed.wait()
def take(lock):
    with lock:
        pass
def start(name, *call):
    thread = threading.Thread(target=call[0], args=call[1:], name=name, daemon=True)
    thread.start()
    return thread

async def cross(mine, other):
    async with mine:
        await asyncio.sleep(0)
        async with other:
            pass
async def fail():
    raise KeyError("title")
async def serve():
    x, y = asyncio.Lock(), asyncio.Lock()
    lost, seen = asyncio.create_task(fail(), name="lost"), asyncio.create_task(fail())
    both = [asyncio.create_task(cross(*pair), name=n) for n, pair in zip("xy", [(x, y), (y, x)])]
    await asyncio.gather(seen, return_exceptions=True)
    start("last", ready.wait)
    await both[0]

start("ended", lambda: (gone.acquire(), taken.set(), ready.wait())), taken.wait()
lent.acquire.__call__()
start("orphan", take, gone), start("lent", take, lent), start("notified", notified)
start("first", first), start("second", second)
start("r", recorded, r, s), start("s", recorded, s, r)
start("t", timed, patient, hasty), start("u", timed, hasty, patient)
[start(f"diner{n}", dine, n) for n in range(3)], [start(f"idle{n}", idle) for n in range(5)]
asyncio.run(serve())
"""


@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_what_is_stuck(script, repl, version):
    app = script(STUCK, version)
    wait_for(lambda: len(repl.value(app, "probe.threads().findings")) == 5, "the findings")
    rows, findings = repl.value(app, "t = probe.threads(); t, t.findings")
    assert sorted((one["kind"], sorted(one["names"])) for one in findings) == [
        ("deadlock", ["diner0", "diner1", "diner2"]),
        ("deadlock", ["first", "second"]),
        ("deadlock", ["r", "s"]),
        ("deadlock", ["x", "y"]),
        ("orphaned lock", ["orphan"]),
    ]
    waits = {row["name"]: (row["waits_on"], row["held_by"], row["inferred"]) for row in rows}
    assert waits["first"] == ("Lock b", ["second"], True)
    assert waits["r"] == ("RLock s", ["s"], False)
    assert waits["diner2"] == ("Lock forks[0]", ["diner0"], True)
    assert waits["t"] == ("Lock hasty", ["u"], True)
    assert waits["lent"] == ("Lock lent", [], False)
    assert waits["idle3"] == ("an item of Queue jobs", None, False)
    assert waits["notified"] == ("Condition changed", None, False)
    tasks = {row["name"]: row for row in repl.value(app, "probe.tasks()")}
    assert [name for name, row in tasks.items() if row["state"] == "died"] == ["lost"]
    assert (tasks["Task-1"]["waits_for"], tasks["x"]["held_by"]) == ("x", ["y"])
    assert repl.value(app, "probe.tasks('lost')[0].task._log_traceback")


def test_how_it_prints(script, repl):
    app = script(STUCK)
    wait_for(lambda: len(repl.value(app, "probe.threads().findings")) == 5, "the findings")
    shown = repl(app, "probe.threads()").out
    assert shown.splitlines()[1].startswith("deadlock of 2 threads")
    assert "for Lock b, held by second (inferred)" in shown
    assert shown.count("jobs.get()") == 1 and "5 x idle0, idle1, idle2, ..." in shown
    assert "we cannot see who holds that" in shown
    shown = repl(app, "probe.threads('idle1', locals=True)").out
    assert "=> 1 of " in shown and "password = ***" in shown
    (row,) = repl.value(app, "probe.threads(match='diner1', locals=True)")
    assert [(one["function"], one["locals"]) for one in row["locals"]] == [("dine", {"n": 1})]
    assert "1 task died unnoticed (lost): KeyError('title')" in repl(app, "probe.tasks()").out
    assert "match= as text" in repl(app, "probe.tasks(3)").err


def test_busy_locks_are_no_deadlock(script, repl):
    source = """
    import threading, time
    outer, inner = threading.Lock(), threading.Lock()
    def work():
        while True:
            with outer, inner:
                time.sleep(0.0005)
            with inner:
                time.sleep(0.0005)
    for _ in range(4):
        threading.Thread(target=work).start()
    print("ready")
    work()
    """
    assert (
        repl.value(script(source), "[f for _ in range(50) for f in probe.threads().findings]") == []
    )


def test_greenlets(script, repl):
    source = """
    from gevent import monkey; monkey.patch_all()
    import gevent, gevent.queue, threading, time
    a, b, jobs = threading.Lock(), threading.RLock(), gevent.queue.Queue()
    def cross(mine, other):
        with mine:
            while not (a.locked() and b._owner):
                time.sleep(0.001)
            with other:
                pass
    def idle():
        jobs.get()
    held = [gevent.spawn(idle) for _ in range(20)]
    threading.Thread(target=cross, args=[a, b], name="ab").start()
    threading.Thread(target=cross, args=[b, a], name="ba").start()
    time.sleep(0.05)
    print("ready")
    time.sleep(3600)
    """
    app = script(source, python=need(toolchain.idle, "3.12", "gevent"))
    shown = repl(app, "probe.threads()").out
    assert "1 thread and 23 greenlets\ndeadlock of 2 greenlets" in shown
    assert "20 x Greenlet-" in shown and "an item of Queue jobs" in shown


def test_a_c_call_that_holds_the_gil_is_seen_from_outside(script, repl):
    source = """
    import ctypes, sys
    def block():
        ctypes.PyDLL(None).getchar()
    print("ready")
    block()
    """
    app = script(source, "3.12")
    app.wait_until_asleep()
    words = app, "--attach-timeout=0.5", "probe.threads()"
    assert f"`py-spy dump --pid {app.pid}` shows where" in repl(*words, env={"PATH": "/none"}).err
    path = str(need(toolchain.environment, "inside", "3.13"))
    call = repl(*words, env={"PATH": path})
    assert "py-spy sees it at main.py:4 in block, called from main.py:6" in call.err, call


def test_a_file_that_is_edited_while_the_app_is_stuck(script, repl, project):
    app = script(STUCK)
    wait_for(lambda: len(repl.value(app, "probe.threads().findings")) == 5, "the findings")
    edited = STUCK.replace("with other: pass", "pass")
    (project / "main.py").write_text(f"# two more\n# lines\n{edited}")
    shown = repl(app, "probe.threads()").out
    assert "for Lock b, held by second" in shown and "for RLock s" not in shown
    assert "We cannot see waits, or a deadlock, in " in shown and "recorded()" in shown
