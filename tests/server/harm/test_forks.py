"""A child that the app forks gets none of our work, and none of our hold on the collector."""

import pytest
from lib import toolchain
from support import needs_wake

pytestmark = needs_wake


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_a_child_that_is_forked_while_the_server_loads_still_collects(script, repl, version):
    source = """
        import gc, os, sys, threading
        loading, forked = threading.Event(), threading.Event()
        def pause(event, arguments):
            if event == "exec" and "loader.py" in arguments[0].co_filename:
                loading.set(); forked.wait()
        sys.addaudithook(pause)
        thresholds = gc.get_threshold()
        print("ready")
        loading.wait()
        if not os.fork():
            os._exit(gc.get_threshold() != thresholds)
        status = os.wait()[1]
        forked.set()
        input()
    """
    app = script(source, version, flags=["-Wignore"])
    assert repl.value(app, "while not hasattr(__main__, 'status'): pass\nstatus") == 0


def test_code_that_waits_for_the_main_thread_does_not_run_in_a_child(script, repl, project):
    source = """
        import ctypes, os, threading, time
        def fork():
            while not os.path.exists("go"): time.sleep(0.01)
            if not os.fork():
                time.sleep(0.05)
                os._exit(0)
            print("child", os.wait()[1])
        threading.Thread(target=fork).start()
        libc = ctypes.CDLL(None)
        print("ready")
        libc.getchar()
        time.sleep(3600)
    """
    app = script(source, toolchain.MAIN, flags=["-Wignore"], quiet=False)
    app.wait_until_asleep()
    code = "with open('ran', 'a') as file: file.write('x')"
    with repl.popen(app, "--main-thread", code) as client:
        assert "waiting for the app's main thread" in client.stderr.readline()
        (project / "go").touch()
        app.wait_for_log("child")
        app.type("\n")
        assert client.wait() == 0
    assert ((project / "ran").read_text(), app.log) == ("x", "ready\nchild 0\n")
