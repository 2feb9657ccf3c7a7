"""`probe.overview`."""

import shutil

from dev_servers import SERVERS
from lib import toolchain
from lib.targets import wait_for
from support import APPS, need, needs_wake

pytestmark = needs_wake


def test_a_web_app(serve, repl):
    server = serve(*SERVERS["django"])
    repl(server, "probe.errors()")
    call = repl(f":{server.port}", "probe.overview()")
    assert call.code == 0 and len(call.out.splitlines()) <= 25, call
    for fact in (
        "manage.py runserver",
        "Django",
        "sqlite3",
        "recording of errors",
        "probe.requests",
    ):
        assert fact in call.out
    assert repl.value(server, "probe.overview()")["frameworks"][0].startswith("Django")


def test_a_deadlock_is_said_before_the_threads(start, project, repl):
    shutil.copytree(APPS / "probe_scripts/bank", project, dirs_exist_ok=True)
    app = start(need(toolchain.python, toolchain.MAIN), "bank.py")
    text = wait_for(lambda: "deadlock" in (out := repl(app, "probe.overview()").out) and out)
    assert text.index("deadlock") < text.index(" threads:") and "probe.requests" not in text


def test_a_busy_script_with_many_threads_fits(script, repl):
    source = """
        import threading, time
        def main():
            for n in range(40):
                wait = eval(compile("\\n" * n + "lambda: time.sleep(999)", __file__, "eval"))
                threading.Thread(target=wait, daemon=True).start()
            print("ready")
            while True: pass
        main()
    """
    app = script(source, flags=["-X", "password=hunter2"])
    text = repl(app, "probe.overview()").out
    assert "41 threads:" in text and "% CPU" in text
    assert len(text.splitlines()) <= 25 and 'probe.frame("main")' in text and "hunter2" not in text


def test_the_command_is_whole_but_for_the_folder_of_its_program(start, project, repl):
    (project / "job.py").write_text("input('ready\\n')")
    python = need(toolchain.python, toolchain.MAIN)
    app = start(python, "job.py", "--with", "/usr/bin/ffmpeg")
    app.wait_for_log("ready")
    command = repl.value(app, "probe.overview().command")
    assert command.startswith("python") and command.endswith(" job.py --with /usr/bin/ffmpeg")
