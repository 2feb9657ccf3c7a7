"""In a monkey-patched app, code runs as a greenlet on the app's hub."""

import json
import signal

import pytest
from lib import toolchain
from lib.targets import fetch, free_port, wait_for
from support import descriptors, need, needs_wake, threads

pytestmark = needs_wake
PATCH = {
    "gevent": "import gevent.monkey; gevent.monkey.patch_all(); from gevent import spawn",
    "eventlet": (
        "import logging; logging.disable()\n"  # on 3.14 it complains of a lock of Python's own
        "import eventlet; eventlet.monkey_patch(); from eventlet import spawn\n"
        "logging.disable(0)"
    ),
}
WORKER = """
import logging, queue, socket, subprocess, sys, threading, time
jobs, done, beats, lock, local = queue.Queue(), [], 0, threading.Lock(), threading.local()
ours, theirs = socket.socketpair()
def work():
    while True:
        done.append(jobs.get())
def echo():
    while True:
        theirs.sendall(theirs.recv(9))
def spin():
    while True: pass
def beat():
    global beats
    while True:
        with lock:
            beats += 1
            time.sleep(0.002)
        time.sleep(0.002)
for job in (work, echo, beat):
    spawn(job)
time.sleep(0.01)
print("ready")
"""
LISTENS = """
import socket, time
spawn(socket.create_server(("127.0.0.1", 0)).accept)
time.sleep(0.01)
"""


@pytest.fixture(params=PATCH)
def green(request, script):
    def start(source=WORKER + "time.sleep(3600)", version=toolchain.MAIN, **options):
        python = need(toolchain.environment, "fragile", version) / "python"
        source = f"{PATCH[request.param]}\n{source}"
        return script(source, python=python, flags=["-Wignore"], **options)

    return start


def goes_on(repl, app):
    before = repl.value(app, "beats")
    wait_for(lambda: repl.value(app, "beats") > before)


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_code_uses_the_apps_queues_locks_sockets_and_subprocesses(green, repl, version):
    app = green(version=version)
    assert repl.value(app, "jobs.put('ours'); time.sleep(0.05); done") == ["ours"]
    assert repl.value(app, "for _ in range(20):\n with lock: time.sleep(0.001)\n1") == 1
    assert repl.value(app, "ours.sendall(b'hi'); ours.recv(9).decode()") == "hi"
    assert repl.value(app, "subprocess.check_output(['echo', 'x'], text=True)") == "x\n"
    assert repl.value(app, "--main-thread", "time.sleep(0.01); 1") == 1
    assert repl.value(app, "import asyncio; await asyncio.sleep(0, 1)") == 1
    goes_on(repl, app)


def test_a_session_keeps_its_greenlet_and_leaves_nothing(green, repl):
    app = green()
    before = descriptors(app.pid)
    assert repl(app, "--session=s", "local.mine = 7").code == 0
    assert repl.value(app, "--session=s", "local.mine") == 7
    assert repl.value(app, "hasattr(local, 'mine')") is False
    assert repl("detach", app).code == 0
    wait_for(lambda: (threads(app.pid), descriptors(app.pid)) == (1, before))


def test_what_other_greenlets_print_stays_the_apps(green, repl):
    source = "import time\ngo = []\nprint('ready')\nwhile not go: time.sleep(0.01)\nprint('apps')"
    app = green(source + "\ngo.clear(); time.sleep(3600)", quiet=False)
    assert repl(app, "go.append(1)\nwhile go: time.sleep(0.01)\nprint('mine')").out == "mine\n"
    assert app.log == "ready\napps\n"


@pytest.mark.parametrize(
    ("code", "forced"),
    [
        ("while True: pass", False),
        ("while True:\n with lock: time.sleep(0.001)", False),
        ("probe.watch(spin).wait(99)", False),
        ("time.sleep(99)", True),
        ("spin()", True),
    ],
)
def test_a_stop_hits_our_greenlet_alone(green, repl, code, forced):
    app = green()
    call = repl("--json", "--timeout=0.5", app, code).json
    assert (call["error"]["kind"], call["error"]["still_running"]) == ("timeout", False), call
    assert ("lock may be left held" in "".join(call["notes"])) == forced
    goes_on(repl, app)


def test_a_blocked_hub_is_named_and_a_reading_probe_answers(green, repl):
    app = green(WORKER + "while not done: pass")
    call = repl(app, "--timeout=0.3", "done.append(1)")
    assert call.code == 124 and "no code ran" in call.err and "hub is blocked at" in call.err
    assert "while not done" in repl(app, "probe.threads()").out


def test_the_apps_ctrl_c_is_not_swallowed(green, repl):
    source = (
        "import time\ntry:\n print('ready'); time.sleep(99)\n"
        + "except KeyboardInterrupt: print(1)"
    )
    app = green(LISTENS + source, quiet=False)
    with repl.popen(app, "print('in')\nwhile True: pass") as client:
        assert client.stdout.readline() == "in\n"
        app.process.send_signal(signal.SIGINT)
        assert (app.process.wait(20), app.log) == (0, "ready\n1\n")


def test_a_socket_io_emit_reaches_a_waiting_client(green, repl, request, start):
    port, mode = free_port(), request.node.callspec.params["green"]
    source = f"""
import flask, flask_socketio
app = flask.Flask(__name__)
io = flask_socketio.SocketIO(app, async_mode={mode!r}, ping_interval=600)
print("ready")
io.run(app, "127.0.0.1", {port})"""
    app = green(source)
    path = "/socket.io/?EIO=4&transport=polling"
    opened = wait_for(lambda: (reply := fetch(port, path))[0] == 200 and reply[1])
    path += f"&sid={json.loads(opened[1:])['sid']}"
    fetch(port, path, "POST", body="40")
    assert fetch(port, path)[1].startswith("40")
    poll = start(need(toolchain.program, "curl"), "-s", f"http://127.0.0.1:{port}{path}")
    polls = "sum('in poll>' in str(stack(one.gr_frame)) for one in all_)"
    look = "import greenlet, traceback; stack = traceback.extract_stack\n"
    look += "all_ = [one for one in gc.get_objects() if issubclass(type(one), greenlet.greenlet)]\n"
    wait_for(lambda: repl.value(app, look + polls))
    assert repl(app, "io.emit('news', 7)").code == 0
    poll.wait_for_log('42["news",7]', seconds=15)


def test_code_that_waits_at_a_fork_stays_out_of_the_child(green, repl, project):
    source = """
import os, threading, time
begun, forked = threading.Event(), threading.Event()
time.sleep(0.01)
print("ready")
while not begun.is_set(): time.sleep(0.01)
child = os.fork()
forked.set()
if not child:
    time.sleep(0.3)
    os._exit(7)
print("child", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
time.sleep(3600)"""
    app = green(LISTENS + source, quiet=False)
    code = "begun.set(); forked.wait()\nwith open('ran', 'a') as file: file.write('x')"
    assert repl(app, code).code == 0
    app.wait_for_log("child")
    wait_for(lambda: app.log.endswith("\n"))
    assert ((project / "ran").read_text(), app.log) == ("x", "ready\nchild 7\n")


def test_a_child_that_the_code_forks_can_wait(green, repl):
    code = """
if not (child := os.fork()):
    time.sleep(0.01)
    os._exit(7)
os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])"""
    assert repl.value(green(LISTENS + "print('ready'); time.sleep(3600)"), "import os" + code) == 7


def test_sockets_that_were_closed_under_their_readers(green, repl):
    """eventlet keeps such a reader until the app itself opens that descriptor again."""
    source = """
def read(sock):
    try: sock.recv(1)
    except (OSError, EOFError): pass
pairs = [socket.socketpair() for _ in range(20)]
ends = [end for pair in pairs for end in pair]
readers = [spawn(read, end) for end in ends]
time.sleep(0.05)
for end in ends: end.close()
print("ready")
time.sleep(3600)"""
    assert repl.value(green(LISTENS + source), "1") == 1


def test_an_app_whose_hub_has_not_started(green, repl):
    app = green("import time\nprint('ready'); input()")
    before = descriptors(app.pid)
    for session in "sst":
        assert repl.value(app, "--session", session, "--timeout=5", "time.sleep(0.01); 1") == 1
    assert repl("detach", app).code == 0
    wait_for(lambda: (threads(app.pid), descriptors(app.pid)) == (1, before), seconds=10)
