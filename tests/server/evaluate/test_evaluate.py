"""Code in, answer out."""

import json
import subprocess

import pytest
from lib import toolchain
from lib.targets import wait_for
from support import COMMAND, Repl, needs_wake

pytestmark = needs_wake


def test_output_value_and_streams(app, repl):
    assert repl(app, "counter", "+", "1").out == "=> 4\n"
    call = repl(app, "print('a', end=''); print('b', file=sys.stderr); 'c'")
    assert (call.code, call.out, call.err) == (0, "a\n=> 'c'\n", "b\n")
    assert repl(app, "print(1)").out == "1\n"
    assert repl(app, "None").out == "=> None\n"
    assert repl(app, "y = 1").out == ""


def test_code_from_stdin_and_a_file(app, repl, scratch):
    code = b"def twice(n):\n    return 2 * n\n\ntwice(counter)\n"
    (scratch / "q.py").write_bytes(code)
    calls = [repl(app, stdin=code), repl(app, "-", stdin=code), repl("-f", scratch / "q.py", app)]
    assert [call.out for call in calls] == ["=> 6\n"] * 3


def test_a_script_with_a_main_guard_and_a_dataclass(app, repl):
    code = "import dataclasses\n@dataclasses.dataclass\nclass D:\n    n: 'int'\n"
    assert repl(app, code + "if __name__ == '__main__': print(D(1))").out == "D(n=1)\n"
    assert repl.value(app, "hasattr(__main__, 'D')") is False


def test_json_has_every_field(app, repl):
    document = repl(app, "--json", "print('hi'); {'a': [1, 2.5, None]}").json
    assert document.pop("elapsed_ms") > 0
    assert document == {
        "ok": True,
        "pid": app.pid,
        "repr": "{'a': [1, 2.5, None]}",
        "type": "dict",
        "value": {"a": [1, 2.5, None]},
        "stdout": "hi\n",
        "stderr": "",
        "truncated": False,
        "notes": [],
        "error": None,
    }
    for not_json in ("{1}", "float('nan')", "{1: 2}", "list(range(9999))"):
        assert "value" not in repl(app, "--json", not_json).json
    error = repl(app, "--json", "1 / 0").json["error"]
    assert (error["kind"], error["type"], error["still_running"]) == (
        "exception",
        "ZeroDivisionError",
        False,
    )
    assert repl("--json", "--nope", app, "1").json["error"]["kind"] == "usage"


@pytest.mark.parametrize("version", toolchain.VERSIONS)
def test_the_app_shows_in_every_scope_as_it_is_now(script, repl, version):
    target = script(version=version)
    code = (
        "class A:\n    n = counter\n"
        "def f(): return [counter + i for i in range(2)], (lambda: time.__name__)()\n"
        "A.n, *f()"
    )
    assert repl.value(target, "--session=s", code) == [3, [3, 4], "time"]
    repl(target, "__main__.counter = 10")
    assert repl.value(target, "--session=s", "f()[0]") == [10, 11]


def test_sessions(app, repl):
    assert repl(app, "--session=d", "u = 41").code == 0
    assert repl(app, "--session", "d", "u + 1").out == "=> 42\n"
    assert repl(app, "_", env={"ATTACH_REPL_SESSION": "d"}).out == "=> 42\n"
    for elsewhere in ([], ["--session=other"]):
        call = repl(app, *elsewhere, "u")
        assert call.code == 1 and call.err.startswith("!! NameError"), call
    ident = "import threading; threading.get_native_id()"
    assert repl.value(app, "--session=d", ident) == repl.value(app, "--session=d", ident)


def test_clients_run_side_by_side(app, repl):
    repl(app, "import threading; __main__.meet = threading.Barrier(3)")
    clients = [repl.popen(app, "meet.wait(20)") for _ in range(3)]
    assert sorted(client.communicate()[0] for client in clients) == ["=> 0\n", "=> 1\n", "=> 2\n"]


def test_printing_streams_before_the_end(app, repl):
    code = "print('first')\nwhile counter == 3: time.sleep(0.01)\n'last'"
    with repl.popen(app, code) as client:
        assert client.stdout.readline() == "first\n"
        repl(app, "__main__.counter = 4")
        assert client.stdout.read() == "=> 'last'\n"


def test_a_traceback_has_sources_causes_and_groups_and_none_of_our_frames(script, repl):
    target = script("import time\ndef fail():\n    {}['key']\nprint('ready')\ntime.sleep(3600)")
    code = (
        "try: fail()\nexcept KeyError as error:\n"
        "    raise ExceptionGroup('both', [ValueError('one'), TypeError('two')]) from error"
    )
    call = repl(target, code)
    assert call.code == 1 and call.err.startswith("!! ExceptionGroup: both"), call
    for part in (
        "{}['key']",
        "try: fail()",
        "KeyError: 'key'",
        "ValueError: one",
        "TypeError: two",
    ):
        assert part in call.err
    assert "attach_repl" not in call.err
    call = repl(target, "x = (1,\ny y)")
    assert call.code == 1 and "!! SyntaxError" in call.err and "y y" in call.err, call


def test_assigning_shadows_and_says_so(app, repl):
    call = repl(app, "counter += 1; counter")
    assert call.out == "=> 4\n" and "shadowed" in call.err and "__main__.counter" in call.err, call
    assert repl.value(app, "counter") == 3
    assert repl(app, "import time; mine = 1").err == ""


@pytest.mark.parametrize(
    "code",
    [
        "list(range(10**7))",
        "'x' * 10**8",
        "b'\\0' * 10**8",
        "{n: [n] * 1000 for n in range(1000)}",
        "x = []\nfor _ in range(10000): x = [x]\nx",
        "x = [1]\nfor _ in range(100): x = [x, x]\nx",
        "10**10000",
        "1 << 10**8",
        "print('x' * 10**7)",
        "raise ValueError('x' * 10**7)",
        "raise KeyError(list(range(10**6)))",
        "import collections; collections.deque(range(10**6))",
        "import dataclasses; dataclasses.make_dataclass('D', ['a'])(list(range(10**6)))",
    ],
)
def test_huge_answers_are_cut_and_marked(app, repl, code):
    document = repl(app, "--json", "--max-output=2000", code).json
    error = document["error"] or {}
    parts = [document["repr"], document["stdout"], error.get("message"), error.get("traceback")]
    assert 0 < sum(len(part or "") for part in parts) <= 2000
    assert document["truncated"] and "cut" in document["notes"][0]
    assert "..." in (document["repr"] or error["message"]) or document["stdout"]


def test_a_note_starts_a_line_when_both_streams_go_to_one_pipe(app, repl):
    with repl.popen(app, 'print("a" * 20000); 5', stderr=subprocess.STDOUT) as call:
        printed, note, value = call.communicate()[0].splitlines()
    assert set(printed) == {"a"} and note.startswith("attach-repl: ") and value == "=> 5"


def test_cycles_and_endless_printing(app, repl):
    assert repl(app, "x = [1]; x.append({'x': x}); x").out == "=> [1, {'x': [...]}]\n"
    call = repl(app, "--timeout=0.5", "while True: print('again')")
    assert call.code == 124 and len(call.out) <= 16000 and "were cut" in call.err, call
    call = repl(app, "print('x' * 20000); 'the value'")
    assert call.out.endswith("=> 'the value'\n") and len(call.out) < 16010
    assert repl(app, "print('x' * 15999, end='')").out == "x" * 15999
    assert len(repl(app, "--max-output=0", "print('x' * 5_000_000)").out) == 5_000_001


@pytest.mark.parametrize(
    ("body", "code", "expected"),
    [
        ("raise ValueError('why')", 0, "its repr raised ValueError: why"),
        ("return 5", 0, "its repr raised TypeError"),
        ("raise SystemExit", 0, "its repr raised SystemExit"),
        ("\n  while True: pass", 124, "the repr of its Bad value timed out"),
    ],
)
def test_a_bad_repr(app, repl, body, code, expected):
    call = repl(app, "--timeout=0.5", f"class Bad:\n def __repr__(self): {body}\nBad()")
    assert call.code == code and expected in call.out + call.err, call


@pytest.mark.parametrize("body", ["raise ValueError", "return 5", "\n  while True: pass"])
def test_a_bad_str_of_an_exception(app, repl, body):
    code = f"class Bad(Exception):\n def __str__(self): {body}\nraise Bad('clue')"
    call = repl(app, "--timeout=0.5", code)
    assert call.code == 1 and call.err.startswith("!! Bad: <its __str__") and "clue" in call.err, (
        call
    )


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_ways_out_end_only_that_call(script, repl, version):
    source = """
        import sys
        def debug(): breakpoint()
        def leave(): exit(3)
        sys.setrecursionlimit(100_000)
        print("ready")
        print(input())
    """
    target = script(source, version, quiet=False)
    for code, expected in {
        "exit()": "!! SystemExit",
        "sys.exit(4)": "!! SystemExit: 4",
        "leave()": "!! SystemExit: 3",
        "input('name? ')": "!! EOFError",
        "breakpoint()": "no terminal",
        "debug()": "(Pdb)",
        "raise KeyboardInterrupt": "!! KeyboardInterrupt",
        "help(len)": "number of items",
        "sys.stdin.read(), sys.stdout.close()": "=> ('', None)",
        "def f(): f()\nf()": "repeated",
    }.items():
        call = repl(target, code)
        assert call.code in (0, 1) and expected in call.out + call.err, (code, call)
    target.type("the app's own input\n")
    assert target.process.wait(20) == 0
    assert target.log == "ready\nthe app's own input\n"


@pytest.mark.parametrize("version", ["3.10", "3.14", "3.14t"])
def test_each_text_goes_where_it_belongs(script, repl, version):
    source = """
        import time
        print("ready")
        while True:
            print("app")
            time.sleep(0.001)
    """
    target = script(source, version, quiet=False)
    code = "for _ in range(300):\n    print({!r})\n    time.sleep(0.001)"
    clients = {name: repl.popen(target, code.format(name)) for name in ("one", "two")}
    for name, client in clients.items():
        assert client.communicate() == (f"{name}\n" * 300, "")
    code = (
        "import threading; t = threading.Thread(target=lambda: print('mine')); t.start(); t.join()"
    )
    assert repl(target, code).out == "mine\n"
    assert set(target.log.split()) == {"ready", "app"}


CODE = "if counter:\n    word = 'é'\nword * 2"
LINES = CODE.split("\n")


def test_code_in_any_wrapping(app, repl):
    for data in [
        *(CODE.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        f"# coding: latin-1\n{CODE}".encode("latin-1"),
        "\r\n".join(LINES).encode(),
        "".join(f"    {line}\n" for line in LINES).encode(),
        f">>> {LINES[0]}\n... {LINES[1]}\n...\n>>> {LINES[2]}\n'éé'\n".encode(),
        f"```python\n{CODE}\n```\n".encode(),
    ]:
        assert repl(app, stdin=data).out == "=> 'éé'\n", data
    call = repl(app, stdin=CODE.encode("cp1252"))
    assert call.code == 2 and "line 2" in call.err and "UTF-8" in call.err, call
    assert repl(app, "-1").out == "=> -1\n"
    assert repl(app, "-counter").out == "=> -3\n"
    assert repl(app, "--", "--counter").out == "=> 3\n"


def test_a_line_with_no_prompt_is_not_dropped_silently(app, repl):
    call = repl(app, stdin=b">>> n = 1\nn += 1\n>>> n\n2\n")
    assert call.out == "=> 1\n" and "the line 'n += 1' did not run" in call.err, call
    assert "'```python n = 2' did not run" in repl(app, stdin=b"```python n = 2\n1\n```").err
    assert repl(app, stdin=b">>> [counter]\n[3]\n").err == ""


def test_a_namesake_of_a_standard_class_keeps_its_repr(app, repl):
    names = "Counter OrderedDict defaultdict deque set UserList UserDict array SimpleNamespace"
    code = "".join(
        f"class {name}:\n    def __repr__(self): return '<3 hits>'\nfound.append({name}())\n"
        for name in [*names.split(), "mappingproxy", "dict_keys"]
    )
    call = repl(app, f"found = []\n{code}found")
    assert call.out.count("<3 hits>") == 11 and "raised" not in call.out, call
    code = """
import dataclasses, types
class Outer:
    @dataclasses.dataclass
    class Inner:
        n: int = 1
class SimpleNamespace(types.SimpleNamespace): pass
found = [Outer.Inner(), SimpleNamespace(a=1), types.SimpleNamespace(a=1)]
print("=>", repr(found))
found"""
    printed, shown = repl(app, code).out.splitlines()
    assert shown == printed


def test_odd_output_is_intact_or_escaped(app, repl):
    code = (
        r"print('a\0b\ud800'); sys.stdout.buffer.write(b'\xff\xc3');"
        r"sys.stdout.buffer.write(b'\xa9');"
        r"print('\0\0\0\x05done\n'); '\udfff'"
    )
    printed = "a\0b\\ud800\n\\xffé\0\0\0\x05done\n\n"
    assert repl(app, code).out == printed + "=> '\\udfff'\n"
    assert json.loads(repl(app, "--json", code).out)["stdout"] == printed
    assert repl(app, "print('é')", env={"PYTHONIOENCODING": "ascii"}).out == "\\xe9\n"


def test_a_reader_that_leaves(app, repl):
    code = "try:\n  while True: print('line')\nfinally: __main__.counter = 0"
    with repl.popen(app, "--max-output=0", code) as client:
        head = subprocess.run(["head", "-1"], stdin=client.stdout, capture_output=True)
        client.stdout.close()
        assert (head.stdout, client.stderr.read(), client.wait()) == (b"line\n", "", 141)
    wait_for(lambda: repl.value(app, "counter") == 0)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([""], "empty"),
        (["--sess=d", "1"], "no option --sess"),
        (["--timeout=soon", "1"], "number of seconds"),
        (["--timeout=nan", "1"], "number of seconds"),
        (["--max-output", "-1", "1"], "whole number"),
        (["--json=yes", "1"], "takes no value"),
        (["1", "--session"], "needs a value"),
        (["--session", "x" * 200, "1"], "up to 128"),
        (["-f", "missing.py"], "cannot read missing.py"),
        (["-f", "/dev/zero"], "1 MiB"),
        (["-f", "a.py", "1"], "not both"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_injected(app, repl, words, expected):
    call = repl(app, *words)
    assert call.code == 2 and call.err.startswith("attach-repl: ") and expected in call.err, call
    assert not repl.folder.exists()


def test_the_limit_on_code(app, repl):
    most = b"1 #" + b"x" * (2**20 - 3)
    assert repl(app, stdin=most).out == "=> 1\n"
    assert repl(app, stdin=most + b"x").code == 2


def test_endless_input_is_refused_under_a_cap_on_memory(app, repl):
    capped = Repl(repl.folder, ["sh", "-c", 'ulimit -v 100000; yes | "$@"', "sh", COMMAND])
    call = capped(app, "-")
    assert call.code == 2 and "1 MiB" in call.err, call
