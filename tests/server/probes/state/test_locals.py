"""The local variables of functions that are under way."""

import pytest
from lib import toolchain
from lib.soak import variables
from lib.targets import wait_for
from support import need

EVERYWHERE = """
import asyncio, threading, time, weakref

class Big: pass
seen, dropped, go_on = {}, [], threading.Event()

def worker(job):
    shared = "cell"
    def inner():
        while True:
            seen[job] = shared
            time.sleep(0.005)
    inner()

async def poller():
    delay = 0.005
    while True:
        seen["delay"] = delay
        await asyncio.sleep(0.005)

def numbers():
    step = 1
    while True:
        yield step

def holder():
    big = Big()
    dropped.append(weakref.ref(big))
    names = locals()
    late = 1
    go_on.wait()
    del big, names
    seen["holder"] = dropped[0]() is None
    time.sleep(3600)

def brief():
    last = 7
    go_on.wait()

async def serve():
    await asyncio.create_task(poller(), name="poller")

def main():
    lr, epoch, api_token = 0.5, 0, "hunter2"
    for job in "ab":
        threading.Thread(target=worker, args=[job], name=job, daemon=True).start()
    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
    threading.Thread(target=holder, daemon=True).start()
    threading.Thread(target=brief, name="brief", daemon=True).start()
    while len(seen) < 3 or not dropped:
        time.sleep(0.005)
    print("ready")
    while True:
        epoch += 1
        seen["lr"] = lr
        time.sleep(0.005)
    never = 1

source = numbers()
next(source)
main()
"""
CHANGES = """
probe.frame("main").lr = 0.1
probe.frame("worker", thread="b").shared = "changed"
probe.frame("poller").delay = 9
main = probe.frame()
first = main.epoch
wanted = {"lr": 0.1, "a": "cell", "b": "changed", "delay": 9}
while seen != wanted or main.epoch == first:
    time.sleep(0.005)
sorted(vars(main))
"""
NO_TRACES = """
held = probe.frame("holder")
untouched = held.late == 1 and "late" not in held.names
ended = probe.frame("brief")
go_on.set()
while "holder" not in seen or any(one.name == "brief" for one in threading.enumerate()):
    time.sleep(0.005)
untouched, ended.last
"""


@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_locals_are_read_and_assigned(script, repl, version):
    app = script(EVERYWHERE, version)
    call = repl(app, "lr, epoch > 0")
    assert call.out == "=> (0.5, True)\n" and "`lr` is a local of main() in main.py" in call.err
    assert repl.value(app, CHANGES) == ["api_token", "epoch", "job", "lr"]
    assert repl.value(app, "--session=s", NO_TRACES) == [True, 7]
    assert "has ended" in repl(app, "--session=s", "ended.last = 8").err
    call = repl(app, "probe.frame('numbers').step = 4; next(source)")
    if version == "3.14t":
        assert "we cannot see generators" in call.err
    else:
        assert call.out == "=> 4\n"


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14t"])
def test_a_look_keeps_no_value_alive(script, repl, version):
    app = script(EVERYWHERE.replace("names = locals()", "names = {}"), version)
    assert "big = <Big>" in repl(app, "probe.frame('holder')").out
    repl(app, "go_on.set()")
    assert wait_for(lambda: repl.value(app, "[seen['holder']] if 'holder' in seen else []"))[0]


def test_a_frame_with_no_locals_says_so(script, repl):
    app = script("def main(): input('ready\\n')\nmain()")
    assert repl(app, "probe.frame('main')").out.endswith("\n  no local variable has a value\n")


def test_a_local_that_a_builtin_or_a_module_hides_is_named(script, repl):
    app = script("def main(id, os): input('ready\\n')\nmain(42, 'linux')")
    notes = repl(app, "id, os, len").err.splitlines()
    assert [note.rpartition(" ")[2] for note in notes] == [
        "`probe.frame('main').id`.",
        "`probe.frame('main').os`.",
    ]


def test_names_on_several_lines_are_not_taken_for_a_tuple(script, repl):
    app = script("count, jobs = 3, iter([1, 2]); input('ready\\n')")
    assert repl(app, "count,\njobs").code == 0
    assert repl.value(app, "jobs,\ncount") == 3
    assert repl.value(app, "list(jobs)") == [1, 2]


def test_the_way_to_a_local_is_named(script, repl):
    app = script(EVERYWHERE)
    hints = {
        "delay": "a local of poller() in the task 'poller': write `probe.frame('poller').delay`",
        "shared": "and in 1 more: write `probe.frame('inner', thread='a').shared`",
        "never": "has no value just now",
        "epohc": "Did you mean 'epoch'?",
        "lr = 3": "write `probe.frame('main').lr = ...`",
        "probe.frame('worker')": "2 calls match. Say which, as in thread='a', thread='b'",
        "probe.frame('nope')": "nope() is not under way just now; these are: main, worker",
        "probe.frame(thread='c')": "no thread is 'c'; there are 'MainThread', 'a'",
        "probe.frame(3)": "takes a function or its name",
        "probe.frame(main).rl = 1": "main() has no variable 'rl'; it has api_token, epoch",
    }
    for code, hint in hints.items():
        assert hint in repl(app, code).err, code
    shown = repl(app, "probe.frame('main')").out
    assert "lr = 0.5" in shown and "api_token = ***" in shown
    assert repl.value(app, "probe.frame(task='poller').delay") == 0.005


GREEN = """
from gevent import monkey; monkey.patch_all()
import gevent, time
seen = {}
def ticker():
    step = 1
    while True:
        seen["step"] = step
        time.sleep(0.005)
def main():
    total = 5
    one = gevent.spawn(ticker)
    time.sleep(0.01)
    print("ready")
    one.join()
main()
"""


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14"])
def test_the_locals_of_greenlets(script, repl, version):
    app = script(GREEN, python=need(toolchain.idle, version, "gevent"))
    assert repl.value(app, "total") == 5
    assert "write `probe.frame('ticker').step`" in repl(app, "step").err
    code = "probe.frame('ticker').step = 2\nwhile seen['step'] != 2: time.sleep(0.005)"
    assert repl(app, code).code == 0


def test_a_debugger_does_not_undo_an_assignment(script, repl):
    source = """
    import sys, threading, time
    stopped, results = threading.Event(), []
    def tracer(frame, event, _):
        if event == "line" and "limit" in frame.f_locals and not stopped.is_set():
            print("ready")
            stopped.wait()
        return tracer
    def work():
        limit = 1
        results.append(limit)
    sys.settrace(tracer)
    work()
    time.sleep(3600)
    """
    app = script(source, "3.11")
    repl(app, "probe.frame('work').limit = 2; stopped.set()")
    assert wait_for(lambda: repl.value(app, "results")) == [2]


def test_the_frames_of_a_running_thread_are_safe_with_no_gil(script, repl):
    source = """
    def churn(depth):
        text, items = "x" * depth, [depth]
        for number in range(50):
            text, items = f"{number}" * 9, [text, {}]
        return depth and churn(depth - 1)
    print("ready")
    while True:
        churn(5)
    """
    code = """
for _ in range(300):
    frames = probe.threads()[0].frames
    for frame in frames * 5:
        dict(frame.f_locals.items())
top = frames[0]
top.f_code.co_name, top.f_back, top.f_lineno > 0, "churn" in top.f_locals, top == frames[0]
"""
    answer = repl.value(script(source, "3.14t"), "--timeout=80", code)
    assert answer == ["<module>", None, True, True, True]


def test_a_short_soak_of_locals():
    for version in toolchain.VERSIONS:
        need(toolchain.python, version)
    assert variables.run(600)


def test_free_threaded_313_has_no_safe_moment(script, repl):
    app = script(EVERYWHERE, "3.13t")
    patient = "--attach-timeout=60"
    assert "could crash free-threaded 3.13" in repl(app, patient, "probe.frame('main')").err
    assert "we cannot see the locals" in repl(app, "probe.holders(source)").out
