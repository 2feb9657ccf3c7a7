"""Nothing is lost when the app and our threads change the same setting at the same moment."""

import pytest
from lib import toolchain
from support import need, needs_wake

import attach_repl

pytestmark = needs_wake


@pytest.mark.parametrize("version", ["3.10", "3.14", "3.14t"])
def test_an_app_that_keeps_swapping_its_stdout(script, repl, monkeypatch, version):
    source = """
        import io, sys
        sys.setswitchinterval(1e-6)
        streams, lost = [io.StringIO(), io.StringIO()], 0
        print("ready")
        while True:
            for stream in streams:
                sys.stdout = stream
                for _ in range(20):
                    lost += sys.stdout is not stream
    """
    monkeypatch.setenv("ATTACH_REPL_DIR", str(repl.folder))
    with attach_repl.connect(script(source, version).pid) as app:
        assert {app.eval("__main__.lost").value for _ in range(60)} == {0}


def test_threads_of_ours_that_wake_together_leave_the_collector_as_it_was(start):
    code = """
import gc, runpy, sys, threading
collector, before = runpy.run_path(sys.argv[1]), gc.get_threshold()
def work():
    for _ in range(20):
        collector["sleep"](int)
    collector["release"](threading.get_ident())
def rounds():
    for _ in range(2000):
        together.wait(); work(); together.wait()
def look():
    global wrong
    wrong = wrong or not gc.isenabled() or gc.get_threshold() != before
wrong, together = False, threading.Barrier(2, look)
other = threading.Thread(target=rounds)
other.start(); rounds(); other.join()
print(wrong, gc.isenabled())
"""
    file = toolchain.ROOT / "attach_repl/server/runtime/collector.py"
    app = start(need(toolchain.python, "3.14t"), "-c", code, file)
    assert (app.process.wait(120), app.log) == (0, "False True\n")


@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_the_switch_interval_is_short_only_while_we_load(script, repl, version):
    """Else a busy event loop keeps the loading thread from the GIL, until the attach times out."""
    source = """
        import sys, time
        sys.setswitchinterval(0.007)
        seen = {}
        def hook(event, arguments):
            if event == "exec":
                seen[arguments[0].co_filename.rpartition("/")[2]] = sys.getswitchinterval()
        sys.addaudithook(hook)
        print("ready")
        time.sleep(3600)
    """
    app = script(source, version)
    code = "probe.settings; seen['listener.py>'], seen['settings.py>'], sys.getswitchinterval()"
    assert repl.value(app, code) == pytest.approx([0.000997, 0.000997, 0.007], abs=1e-7)
    assert repl.value(app, "[f for f in sys.path_importer_cache if '/servers/' in f]") == []


def test_an_interval_that_the_app_sets_for_a_moment_does_not_last(start):
    code = """
import runpy, sys
switching = runpy.run_path(sys.argv[1])
switching["shorten"]("profile", switching["FOR_SAMPLING"])
saved = sys.getswitchinterval()
sys.setswitchinterval(1e-6)
switching["shorten"]("load", switching["FOR_LOADING"]), switching["restore"]("load")
sys.setswitchinterval(saved)
switching["restore"]("profile")
print("interval", round(sys.getswitchinterval(), 6), "end")
"""
    module = toolchain.ROOT / "attach_repl/server/runtime/switching.py"
    app = start(need(toolchain.python, toolchain.MAIN), "-c", code, module)
    app.wait_for_log("end")
    assert app.log == "interval 0.005 end\n"


@pytest.mark.parametrize("mocked", ['"sys.setswitchinterval"', '"builtins.exec", wraps=exec'])
def test_an_app_that_has_mocked_what_an_attach_calls(script, repl, mocked):
    source = f"""
        from unittest import mock
        mock.patch({mocked}).start()
        print("ready"); input()
    """
    assert repl.value(script(source), "6 * 7") == 42
