"""Coverage, profilers, debuggers and test runners get the results that they would without us."""

import json
import pstats
import socket

import pytest
from lib import toolchain
from lib.targets import free_port, wait_for
from support import need, needs_wake

pytestmark = needs_wake
WAITS = """import os, time
def unused():
    return 1
print("ready")
while not os.path.exists("go"):
    time.sleep(0.001)
"""


@pytest.fixture
def python():
    return need(toolchain.environment, "fragile") / "python"


def use(repl, app):
    assert repl.value(app, "unused()") == 1
    assert repl(app, "undefined").code == 1
    assert repl(app, "--timeout=0.1", "while 1: pass").code == 124


def finish(app):
    (app.cwd / "go").touch()
    assert app.process.wait(60) == 0, app.log


@pytest.mark.parametrize("core", ["sysmon", "ctrace"])
def test_coverage(script, start, repl, python, project, core):
    options = {"flags": ["-m", "coverage", "run"], "env": {"COVERAGE_CORE": core}}
    app = script(WAITS, python=python, quiet=False, **options)
    use(repl, app)
    assert repl(app, "probe.threads()").code == 0
    assert repl.value(app, "--main-thread", "1") == 1
    finish(app)
    assert start(python, "-m", "coverage", "json").process.wait(60) == 0
    files = json.loads((project / "coverage.json").read_text())["files"]
    assert {name: one["missing_lines"] for name, one in files.items()} == {"main.py": [3]}
    assert app.log == "ready\n"


def test_cprofile(script, repl, project):
    """The first call's bootstrap does show, as the manual says."""
    app = script(WAITS, flags=["-m", "cProfile", "-o", "out"], quiet=False)
    use(repl, app)
    finish(app)
    listed = pstats.Stats(str(project / "out")).stats
    assert not [key for key in listed if "attach" in key[0] or key[2] == "unused"]


class Debugger:
    """Just enough of the Debug Adapter Protocol."""

    def __init__(self, sock):
        self.file, self.events = sock.makefile("rwb"), []

    def send(self, command, **arguments):
        body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments})
        self.file.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.file.flush()

    def wait(self, name):
        while True:
            size = int(self.file.readline().split()[1])
            message = json.loads(self.file.read(size + 2))
            self.events.append(message.get("event"))
            if name in (message.get("event"), message.get("command")):
                return message


def test_debugpy_neither_stops_on_our_exceptions_nor_keeps_us_out(start, repl, python, project):
    port = free_port()
    source = WAITS.replace('not os.path.exists("go")', "'go' not in os.listdir()")
    (project / "main.py").write_text(source + "breakpoint()\nprint('end')")
    listen = ["--listen", f"127.0.0.1:{port}", "--wait-for-client"]
    app = start(python, "-Xfrozen_modules=off", "-m", "debugpy", *listen, project / "main.py")
    with socket.socket() as sock:
        wait_for(lambda: sock.connect_ex(("127.0.0.1", port)) == 0)
        sock.settimeout(60)
        debugger = Debugger(sock)
        debugger.send("initialize", adapterID="python")
        debugger.wait("initialize")
        debugger.send("attach", justMyCode=False)
        debugger.wait("initialized")
        debugger.send("configurationDone")
        app.wait_for_log("ready\n")
        debugger.send("setExceptionBreakpoints", filters=["raised"])
        debugger.wait("setExceptionBreakpoints")
        use(repl, app)
        assert repl(app, "probe.where(unused)").code == 0
        debugger.send("threads")
        debugger.wait("threads")
        assert "stopped" not in debugger.events
        (project / "go").touch()
        assert debugger.wait("stopped")["body"]["reason"] != "exception"
        assert repl.value(app, "unused()") == 1
        debugger.file.close()


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_pyfakefs(script, repl, version):
    source = """
        import time, posix
        from pyfakefs.fake_filesystem_unittest import Patcher
        with Patcher():
            print("ready")
            while True: time.sleep(0)
    """
    app = script(source, python=need(toolchain.environment, "fragile", version) / "python")
    assert repl.value(app, "1 + 1") == 2
    assert "main.py" in repl(app, "probe.threads()").out


SWAPS = """
import contextlib, io, os, sys, time, pytest
def shout():
    print("mine")
@pytest.mark.parametrize("n", range(300))
def test_quiet(capsys, n):
    while not os.path.exists("go"):
        open("waiting", "w").close()
        time.sleep(0.01)
    print("the test's")
    with contextlib.redirect_stdout(io.StringIO()) as buffer:
        time.sleep(0.002)
        assert sys.stdout is buffer
    assert (buffer.getvalue(), capsys.readouterr().out) == ("", "the test's\\n")
def test_last():
    os.remove("waiting")
    while os.path.exists("go"): time.sleep(0.01)
"""


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_pytests_capture(start, repl, project, version):
    (project / "test_it.py").write_text(SWAPS)
    app = start(need(toolchain.environment, "fragile", version) / "python", "-m", "pytest", "-q")
    wait_for((project / "waiting").exists)
    code = """
open("go", "w").close()
n = 0
while os.path.exists("waiting"):
    shout(); sys.stdout.write("mine\\n"); n += 2
    time.sleep(0.001)
n"""
    call = repl("--json", "--timeout=80", "--max-output=0", app, code).json
    (project / "go").unlink()
    assert call["stdout"] == "mine\n" * call["value"]
    assert app.process.wait(60) == 0 and "301 passed" in app.log, app.log


def test_evaluated_code_redirects_only_itself(script, repl):
    source = "import time\ngo = []\nprint('ready')\nwhile not go: time.sleep(0.01)\nprint('apps')"
    app = script(source + "\ngo.clear(); input()", quiet=False)
    code = """
import contextlib, io, fractions
with contextlib.redirect_stdout(io.StringIO()) as buffer:
    go.append(1)
    while go: time.sleep(0.01)
    print("mine")
buffer.getvalue(), type(fractions) is type(time), isinstance(time, type(sys))"""
    assert repl.value(app, code) == ["mine\n", True, True]
    assert app.log == "ready\napps\n"
