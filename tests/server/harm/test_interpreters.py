"""The main interpreter alone has a server, and it may be finalized under us."""

import shutil
import subprocess

import pytest
from lib import toolchain
from support import COMMAND, need, needs_wake, unavailable

pytestmark = needs_wake
WITH_ANOTHER = """
import select, sys
try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters
other = interpreters.create()
place = "main"
print("ready")
while not select.select([0], [], [], {wait})[0]: pass
interpreters.destroy(other)
print("clean end")
"""


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(("via", "wait"), [([COMMAND, "run", "--"], 99), ([], 0), ([], 99)])
def test_a_subinterpreter_gets_no_server(script, repl, version, via, wait):
    app = script(WITH_ANOTHER.format(wait=wait), version, via=via, env=repl.environ, quiet=False)
    assert repl.value(app, "place") == "main"
    app.type("\n")
    assert (app.process.wait(20), app.log) == (0, "ready\nclean end\n")


EMBEDDER = r"""
#include <Python.h>
int main(void) {
    Py_Initialize();
    PyRun_SimpleString("import time\ngo = False\nprint('ready', flush=True)\n"
                       "while not go: time.sleep(0.01)");
    Py_FinalizeEx();
    Py_Initialize();
    PyRun_SimpleString("import time\ntime.sleep(1.5)\nprint('clean end')");
    return Py_FinalizeEx();
}
"""


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("code", ["time.sleep(0.7)", "while True: time.sleep(0.01)"])
def test_an_embedder_finalizes_python_during_a_call(start, repl, project, version, code):
    prefix = need(toolchain.python, version).parents[1]
    if not shutil.which("cc"):
        unavailable("needs a C compiler")
    (project / "embed.c").write_text(EMBEDDER)
    flags = [f"-I{prefix}/include/python{version}", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run(["cc", "embed.c", *flags, f"-lpython{version}"], cwd=project, check=True)
    app = start(project / "a.out", env={"PYTHONHOME": str(prefix)})
    app.wait_for_log("ready\n")
    assert repl(app, f"__main__.go = True\n{code}").code == 5
    assert (app.process.wait(40), app.log) == (0, "ready\nclean end\n")
