"""`--all`: every process of an app, side by side."""

import signal

import psutil
import pytest
from dev_servers import GUNICORN
from lib import toolchain
from lib.targets import wait_for
from support import APPS, need, needs_wake

import attach_repl

pytestmark = needs_wake
POOL = """
import multiprocessing, os, sys, time
role = "idle"
def job(n):
    global role
    role = "stuck" if n else "done"
    if n:
        os.write(1, b"ready\\n")
        time.sleep(3600)
if __name__ == "__main__":
    role = "parent"
    pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
    pool.apply(job, [1])
"""


@pytest.fixture
def workers(serve):
    def start(count):
        server = serve("flask", f"{GUNICORN} -w {count}")
        wait_for(lambda: server.log.count("Booting worker") == count)
        return server, sorted(one.pid for one in psutil.Process(server.pid).children())

    return start


def test_workers_are_asked_side_by_side(workers, repl):
    server, pids = workers(3)
    several = repl(f":{server.port}", "1")
    assert several.code == 2 and "--all" in several.err
    wait_for(lambda: repl(server, "1").err.count("waiting for I/O") == 3)
    meet = "open(f'at-{os.getpid()}', 'w').close()\n"
    meet += "while sum(name[:3] == 'at-' for name in os.listdir()) < 3: time.sleep(0.01)\n7"
    call = repl(f":{server.port}", "--all", meet)
    assert (call.code, call.out) == (0, f"[{', '.join(map(str, pids))}] => 7\n")
    document = repl(pids[0], "--all", "--json", "os.getpid()").json
    assert document["ok"] and [one["value"] for one in document["results"]] == pids


def test_a_worker_that_is_stuck_or_refused_costs_only_its_row(workers, repl, monkeypatch):
    server, (refused, stopped, well) = workers(3)
    repl(refused, "os.environ['APP_ENV'] = 'production'")
    psutil.Process(stopped).suspend()
    call = repl(server, "--all", "--attach-timeout=5", "print('hi')")
    assert (call.code, call.out) == (3, f"[{well}]\nhi\n")
    assert f"[{refused}] " in call.err and f"[{stopped}] attach-repl: process {stopped}" in call.err
    monkeypatch.setenv("ATTACH_REPL_DIR", str(repl.folder))
    results = attach_repl.eval_all(server.cwd, "1", check=False)
    assert [one.error and one.error.kind for one in results] == ["refused", "attach", None]
    with pytest.raises(attach_repl.RefusedError):
        attach_repl.eval_all(server.pid, "1")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_stuck_child_of_a_pool(start, project, repl, method):
    (project / "main.py").write_text(POOL)
    app = start(need(toolchain.python, toolchain.MAIN), "main.py", method)
    app.wait_for_log("ready\n")

    def places():
        return [
            one["value"][0]["line"] for one in repl(project, "--all", "--json", ask).json["results"]
        ]

    ask = "probe.threads()"
    wait_for(lambda: len(places()) == 3)
    assert places().count("time.sleep(3600)") == 1


def test_the_stuck_child_of_pytest_xdist(start, project, repl):
    hangs = "import time\ndef test_hangs():\n    open('hung', 'w').close(); time.sleep(3600)"
    (project / "test_it.py").write_text(hangs)
    app = start(toolchain.dev() / "python", "-m", "pytest", "-n2", "-p", "no:timeout")
    wait_for((project / "hung").exists, seconds=90)
    assert repl(app, "--all", "probe.threads()").out.count("test_it.py:3") == 1


def test_the_stuck_child_of_celery(start, project, repl, redis):
    task = "\n@app.task\ndef hang():\n    import time; open('hung', 'w').close(); time.sleep(3600)"
    (project / "tasks.py").write_text((APPS / "celery/tasks.py").read_text() + task)
    bin_, env = need(toolchain.apps), {"BROKER": redis}
    worker = start(bin_ / "celery", "-A", "tasks", "worker", "-c2", env=env)
    start(bin_ / "python", "-c", "import tasks; tasks.hang.delay()", env=env).process.wait(60)
    wait_for((project / "hung").exists, lambda: worker.log, 90)
    assert repl(worker, "--all", "probe.threads()").out.count("time.sleep(3600)") == 1


def test_ctrl_c_stops_them_all(workers, repl):
    server, _ = workers(2)
    code = "open(f'at-{os.getpid()}', 'w').close()\nwhile True: time.sleep(0.01)"
    with repl.popen(server, "--all", code) as client:
        wait_for(lambda: len(list(server.cwd.glob("at-*"))) == 2)
        client.send_signal(signal.SIGINT)
        assert client.wait() == 130
    assert {one["outcome"] for one in repl("log", "--json").json["evaluations"]} == {"interrupted"}


def test_bad_input(app, repl):
    assert repl(app, "--all", "--exact", "1").code == 2
    call = repl(":1", "--all", "--json", "1")
    assert (call.code, call.json["ok"], call.json["results"][0]["pid"]) == (4, False, None)
