"""`--help` and `--version`, and what the front ends cost the warm call."""

import importlib.metadata
import shlex

import pytest
from lib import toolchain
from support import need

from attach_repl.cli import arguments
from attach_repl.server.shared.catalog import PROBES


@pytest.mark.parametrize("command", ["", *arguments.COMMANDS])
def test_help_fits_and_its_examples_parse(repl, command):
    call = repl(*command.split(), "--help")
    assert (call.code, call.err) == (0, "")
    assert call.out == repl("help", *command.split()).out
    assert max(map(len, call.out.splitlines())) <= 80
    topic = command or "evaluate"
    for option, (_, commands, _) in arguments.OPTIONS.items():
        assert (f"\n  {option} " in call.out) == (topic in commands.split() or not commands)
    examples = call.out.partition("Examples:\n")[2].partition("\n\n")[0].splitlines()
    assert examples
    for example in examples:
        assert arguments.parse(shlex.split(example)[1:]).command == topic


def test_the_main_help_lists_every_command_and_probe(repl):
    text = " ".join(repl("-h").out.split())
    assert all(f"attach-repl {command} " in text for command in arguments.COMMANDS)
    assert all(f"{one.call} {one.question}" in text for one in PROBES.values())


def test_version(repl):
    assert repl("--version").out == f"attach-repl {importlib.metadata.version('attach-repl')}\n"


def test_tables_fit_80_columns_and_keep_what_matters(repl, start, project):
    deep = project / ("long-folder-name-" * 4) / "tools"
    deep.mkdir(parents=True)
    (deep / "job.py").write_text("import time; print('ready'); time.sleep(3600)")
    job = start(need(toolchain.python, toolchain.MAIN), deep / "job.py", "--queue", "mail")
    job.wait_for_log("ready")
    repl(job, "--session", "a-long-session-name", f"if True:\n    x = 1\n\n{'1 + ' * 50}1")
    listed, log, doctor = repl("ls").out, repl("log").out, repl("doctor").out
    assert max(map(len, (listed + log + doctor).splitlines())) <= 80
    assert "tools/job.py --queue mail" in listed.partition(f"\n{job.pid} ")[2].splitlines()[1]
    assert "if True: x = 1; 1 + 1" in log


def test_a_warm_call_imports_no_front_end(app, repl):
    assert repl.value(app, "counter") == 3
    call = repl(app, "counter", env={"PYTHONPROFILEIMPORTTIME": "1"})
    after_start = call.err.partition("| site\n")[2]
    loaded = {line.rpartition("|")[2].strip() for line in after_start.splitlines()}
    assert call.out == "=> 3\n" and "attach_repl.client" in loaded
    ours = {"api", "cli.prompt", "cli.terminal.spinner", "cli.mcp", "cli.init", "cli.help"}
    heavy = {"typing", "json", "threading", "signal", "prompt_toolkit", "pygments", "mcp"}
    assert not loaded & (heavy | {f"attach_repl.{name}" for name in ours})
