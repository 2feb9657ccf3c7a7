"""The private folder and the audit log."""

import json
import os
import pwd

import pytest
from support import Repl, needs_wake, threads

from attach_repl.client import auditlog
from attach_repl.server.shared import audit
from attach_repl.state import Folder

pytestmark = needs_wake


def test_everything_is_private_and_nothing_is_in_the_project(app, repl):
    repl(app, "1", umask=0)
    copy = [path for path in repl.folder.glob("servers/**/*") if not path.is_symlink()]
    assert {path.stat().st_mode & 0o777 for path in copy} == {0o600, 0o700}
    others = [repl.folder, *repl.folder.glob("*"), *repl.socket(app).parent.iterdir()]
    modes = {path.name: path.stat().st_mode & 0o777 for path in others}
    assert modes == {
        "state": 0o700,
        "servers": 0o700,
        os.uname().nodename: 0o700,
        f"{app.pid}.sock": 0o600,
        "audit.jsonl": 0o600,
    }
    assert os.listdir(app.cwd) == ["main.py"]


def test_the_default_place_ignores_the_home_variable(monkeypatch):
    monkeypatch.delenv("ATTACH_REPL_DIR", raising=False)
    monkeypatch.setenv("HOME", "/elsewhere")
    home = pwd.getpwuid(os.geteuid()).pw_dir
    assert Folder(os.geteuid()).root == f"{home}/.local/state/attach-repl"


def test_a_folder_that_is_not_private_is_refused(app, repl, scratch):
    repl.folder.mkdir()
    repl.folder.chmod(0o755)
    (scratch / "real").mkdir(0o700)
    (scratch / "link").symlink_to(scratch / "real")
    for folder, cause in [
        (repl.folder, "chmod 700"),
        (scratch / "link", "symlink"),
        ("/dev/null/x", "cannot create"),
    ]:
        call = Repl(folder)(app, "1")
        assert call.code == 4 and cause in call.err and "ATTACH_REPL_DIR" in call.err, call
    assert threads(app.pid) == 1


def test_code_is_logged_before_it_runs_and_its_outcome_after(script, repl):
    first, second = script(), script()
    last_line = f"open({str(repl.folder / 'audit.jsonl')!r}).read().splitlines()[-1]"
    record = json.loads(repl.value(first, "--session=s", last_line))
    expected = {"v": 1, "event": "eval", "pid": first.pid, "session": "s", "code": last_line}
    assert record.items() >= {**expected, "folder": str(first.cwd)}.items()
    repl(first, "1 / 0")
    repl(second, "--timeout=0.05", "while True: pass")

    def outcomes(*words):
        return [
            (one["outcome"], one["error_type"])
            for one in repl("log", "--json", *words).json["evaluations"]
        ]

    assert outcomes(first) == [("ok", None), ("exception", "ZeroDivisionError")]
    assert outcomes(first.cwd) == outcomes() == [*outcomes(first), ("timeout", None)]
    assert outcomes("--last=1") == [("timeout", None)]
    assert "ZeroDivisionError  1 / 0" in repl("log").out


def test_the_log_outlives_the_process(script, repl):
    target = script(quiet=False)
    assert repl(target, "os._exit(0)").code == 5
    target.process.wait()
    (record,) = repl("log", "--json", target).json["evaluations"]
    assert (record["code"], record["outcome"]) == ("os._exit(0)", None)


def test_rotation_keeps_the_newest_files_whole(repl, monkeypatch):
    monkeypatch.setenv("ATTACH_REPL_DIR", str(repl.folder))
    monkeypatch.setattr(audit, "_ROTATE_AT", 1000)
    folder = Folder(os.geteuid())
    folder.create()
    for number in range(100):
        audit.begin(
            bytes(repl.folder), str(number), audit.process(1, 1, "app", "/"), "", 1, str(number)
        )
        audit.end(bytes(repl.folder), str(number), "ok", "", 1.0)
    found = [(int(one["code"]), one["outcome"]) for one in auditlog.evaluations(folder)]
    assert len(list(repl.folder.glob("audit-*.jsonl"))) == 7
    assert len(found) > 20 and found == [(99 - n, "ok") for n in range(len(found))]


@pytest.mark.parametrize("name", ["audit.jsonl", "audit-00000000000000000001.jsonl"])
def test_format_1_opens(repl, name):
    repl.folder.mkdir(0o700)
    (repl.folder / name).write_text(
        '{"v": 1, "time": 1798190000.123, "event": "eval", "id": "7-1a", "pid": 7, "started": 9, '
        '"program": "manage", "folder": "/app", "client_pid": 8, "session": null, '
        '"code": "{\\"v\\": 1}"}\n'
        '{"v": 1, "time": 1798190000.125, "event": "outcome", "id": "7-1a", "outcome": "ok", '
        '"error_type": null, "elapsed_ms": 1.500}\n'
    )
    (record,) = repl("log", "--json", "7").json["evaluations"]
    assert (record["code"], record["outcome"], record["elapsed_ms"]) == ('{"v": 1}', "ok", 1.5)
