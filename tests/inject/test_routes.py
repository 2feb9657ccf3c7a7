"""Every way in: odd interpreters, other client versions, no wake-up, and `run`."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from conftest import IDLE
from lib import toolchain
from lib.targets import wait_for
from support import COMMAND, Repl, need, needs_wake, threads, unavailable

pytestmark = needs_wake
RUN = [COMMAND, "run", "--"]
ON_RISCV = (
    "import os; real = os.uname(); os.uname = lambda: os.uname_result((*real[:4], 'riscv64'));"
    "from attach_repl.cli import main; main()"
)


@pytest.fixture
def without_wake(repl):
    return Repl(repl.folder, [sys.executable, "-c", ON_RISCV])


def prefix(version):
    return need(toolchain.python, version).parents[1]


@pytest.mark.parametrize("version", ["3.12", "3.14"])
@pytest.mark.parametrize(("name", "deleted"), [("server", False), ("python3", True)])
def test_a_renamed_or_deleted_binary(script, repl, scratch, version, name, deleted):
    binary = shutil.copy(need(toolchain.python, version), scratch / name)
    home = {"PYTHONHOME": str(prefix(version)), "LD_LIBRARY_PATH": str(prefix(version) / "lib")}
    target = script(python=binary, env=home)
    if deleted:
        os.unlink(binary)
    assert repl.value(target, "counter") == 3


@pytest.mark.parametrize("version", ["3.10", "3.12"])
def test_a_libpython_that_has_been_deleted(script, repl, scratch, version):
    found = list(prefix(version).glob(f"lib/**/libpython{version}.so.1.0"))
    if not (found and shutil.which("cc")):
        unavailable(f"needs cc and a libpython{version}.so")
    library = shutil.copy(found[0], scratch)
    main = (
        b"int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }"
    )
    subprocess.run(
        ["cc", "-o", scratch / "host", "-xc", "-", "-xnone", library], input=main, check=True
    )
    paths = f"{scratch}:{prefix(version)}/lib"
    target = script(
        python=scratch / "host", env={"PYTHONHOME": str(prefix(version)), "LD_LIBRARY_PATH": paths}
    )
    os.unlink(library)
    assert repl.value(target, "counter, sys.version[:4]") == [3, version]


def test_python_3_9_gets_one_line(script, repl):
    call = repl(script(version="3.9"), "1")
    assert (call.code, call.err.count("\n")) == (4, 1) and "3.9 or older" in call.err, call


def test_free_threaded_3_13_is_reached_and_its_stacks_are_not_read(script, repl):
    source = """
        def deep(n): return deep(n - 1) if n else 0
        counter = 3
        print("ready")
        input()
    """
    target = script(source, "3.13t")
    assert repl.value(target, "counter, sys._is_gil_enabled()") == [3, False]
    assert "could crash free-threaded 3.13" in repl(target, "probe.threads()").err
    # The first stop loads code, which this interpreter is slow at on a loaded machine.
    assert "at an unknown place" in repl(target, "--timeout=0.1", "time.sleep(9)").err
    call = repl(target, "--json", "--timeout=0.1", "while True: deep(600)")
    assert call.code == 124 and not call.json["error"]["still_running"], call


def test_pypy_gets_one_line(script, repl):
    call = repl(script(python=need(toolchain.program, "pypy3")), "1")
    assert (call.code, call.err.count("\n")) == (4, 1) and "is PyPy" in call.err, call


def test_a_subinterpreter_is_no_obstacle(script, repl):
    source = f"from concurrent import interpreters\nother = interpreters.create()\n{IDLE}"
    assert repl.value(script(source), "counter") == 3


@pytest.mark.parametrize("version", ["3.14", "3.14t", "3.15"])
def test_remote_exec_alone_reaches_a_busy_target(script, without_wake, version):
    target = script("import time\nprint('ready')\nwhile True: time.sleep(0.01)", version)
    assert without_wake.value(target, "sys.version[:4]") == version[:4]
    assert without_wake.files() == [f"{target.pid}.sock"]


def test_where_the_wake_up_is_untested_an_idle_target_is_waited_for(script, without_wake):
    target = script("print('ready')\ninput()\nopen('on', 'w').close()\ninput()")
    target.wait_until_asleep()
    call = without_wake(target, "--attach-timeout=0.3", "1")
    assert call.code == 4 and "is idle" in call.err and "send it a request" in call.err, call
    assert [name.rpartition(".")[2] for name in without_wake.files()] == ["py"]
    target.type("\n")
    wait_for((target.cwd / "on").exists)
    assert threads(target.pid) == 1
    call = without_wake(script(version="3.12"), "1")
    assert call.code == 4 and "attach-repl run --" in call.err, call


def test_windows_gets_one_line(repl):
    code = "import os; from attach_repl.cli import main; os.name = 'nt'; main()"
    call = Repl(repl.folder, [sys.executable, "-c", code])("1", "1")
    assert (call.code, call.err.count("\n")) == (4, 1) and "WSL" in call.err


@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_run_needs_no_injection_in_a_process_or_its_fork(script, repl, without_wake, version):
    source = """
        import os, time
        child = os.fork()
        if not child: print("ready")
        time.sleep(3600)
    """
    target = script(source, version, via=RUN, env=repl.environ, flags=["-W", "error"])
    wait_for(lambda: len(repl.files()) == 2)
    child = without_wake.value(target, "child")
    assert without_wake.value(child, "child, os.getppid()") == [0, target.pid]


def test_run_keeps_the_apps_sitecustomize_signals_and_status(script, repl, scratch):
    (scratch / "site").mkdir()
    (scratch / "site/sitecustomize.py").write_text("MINE = True")
    source = """
        import signal, sys, sitecustomize
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        assert sitecustomize.MINE and not any("preload" in folder for folder in sys.path)
        print("ready")
        signal.pause()
    """
    env = {**repl.environ, "PYTHONPATH": str(scratch / "site")}
    target = script(source, via=RUN, env=env, quiet=False)
    assert repl.value(target, "os.getpid()") == target.pid
    target.process.send_signal(signal.SIGTERM)
    assert (target.process.wait(20), target.log, repl.files()) == (7, "ready\n", [])
    ignored = ["grep", "SigIgn", "/proc/self/status"]
    assert repl("run", "--", *ignored).out == subprocess.check_output(ignored, text=True)
    assert repl("run", "sh", "-c", "exit 9").code == 9
    assert "cannot run nonesuch" in repl("run", "--", "nonesuch").err


@pytest.mark.parametrize(
    "environ", [{"APP_ENV": "production"}, {"PYTHON_DISABLE_REMOTE_DEBUG": ""}]
)
def test_run_starts_a_refused_app_without_the_server(script, repl, environ):
    target = script(via=RUN, env={**repl.environ, **environ}, quiet=False)
    assert "without the server" in target.log and threads(target.pid) == 1
    assert repl(target, "1").code == 3


def test_under_run_the_rule_sees_what_the_app_sets_later(script, repl):
    target = script(f"import os\nos.environ['ENV'] = 'live'\n{IDLE}", via=RUN, env=repl.environ)
    assert repl(target, "1").code == 3


def test_run_reaches_reloaded_workers(serve, repl, without_wake):
    server = serve(
        "django", "python manage.py runserver 127.0.0.1:{port}", "3.11", via=RUN, env=repl.environ
    )
    server.get()
    assert without_wake.value(server, "state") == {"hits": 1}
    (old,) = psutil.Process(server.pid).children()
    views = server.cwd / "shop/views.py"
    wait_for(
        lambda: (
            views.write_text(views.read_text().replace('"hits": 0', '"hits": 50'))
            and not old.is_running()
        )
    )
    assert without_wake.value(server, "state") == {"hits": 50}
