"""Bare names."""

import pytest
from dev_servers import SERVERS
from lib import toolchain
from lib.targets import free_port
from support import need, needs_wake

pytestmark = needs_wake
FILES = {
    "billing.py": (
        "from datetime import datetime\nfrom decimal import Decimal\n"
        "limit = 1\nshared = []\nqueue = ['job']\nclass Invoice: pass"
    ),
    "shipping.py": "from billing import Invoice, shared\nlimit = 2",
    "unused.py": "print('imported')\nsecret = 1",
    "lazy.py": "print('loaded')",
}
MAIN = """
    import importlib.util, queue as _, sys
    import billing, shipping
    spec = importlib.util.find_spec("lazy")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules["lazy"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["lazy"])
    class Lazy:
        def __getattribute__(self, name): print("evaluated")
    billing.proxy = Lazy()
    state = []
    print("ready")
    input()
"""


@pytest.fixture
def shop(script, project):
    for name, source in FILES.items():
        (project / name).write_text(source)
    return script(MAIN)


def test_what_the_apps_modules_define_needs_no_import(shop, repl):
    code = (
        "Invoice.__module__, shared, queue, *[c.__name__ for c in (Decimal, datetime, type(proxy))]"
    )
    assert repl.value(shop, code) == ["billing", [], ["job"], "Decimal", "datetime", "Lazy"]


def test_a_loaded_module_comes_before_what_the_app_imports_and_says_so(shop, repl):
    assert repl.value(shop, "datetime.date(2020, 1, 2).day") == 2
    assert "write `billing.datetime`" in repl(shop, "datetime.now()").err


def test_two_objects_of_one_name_are_both_listed(shop, repl):
    call = repl(shop, "limit")
    assert call.code == 1 and "billing.limit or shipping.limit" in call.err, call
    assert repl.value(shop, "shipping.limit") == 2


def test_a_miss_suggests_and_imports_nothing(shop, repl):
    assert "Did you mean 'Invoice'?" in repl(shop, "Invocie").err
    assert "write `import zipapp`" in repl(shop, "zipapp").err
    assert repl(shop, "secret").code == repl(shop, "unused").code == 1


def test_importing_the_main_script_gives_the_running_one(shop, repl):
    code = "import main; from main import state as mine; main is __main__, mine is state"
    assert repl.value(shop, code) == [True, True]
    assert repl.value(shop, "main is __main__") is True


def test_django_models_and_settings(serve, repl):
    server = serve(*SERVERS["django"])
    code = (
        "User.objects.count(), Book.objects.count(), settings.DEBUG, ROOT_URLCONF, views.__name__"
    )
    assert repl.value(f":{server.port}", code) == [0, 5, True, "mysite.urls", "shop.views"]


def test_a_frameworks_everyday_names(serve, repl):
    code = """[
        Book.objects.filter(Q(id=1) | Q(id=F("id") + 9)).aggregate(n=Count("id"))["n"],
        cache.get("nothing"), timezone.__name__, transaction.__name__, reverse.__module__,
    ]"""
    server = f":{serve(*SERVERS['django']).port}"
    assert repl.value(server, "settings is django.conf.settings") is True  # not mysite.settings
    found = repl.value(server, code)
    assert found == [1, None, "django.utils.timezone", "django.db.transaction", "django.urls.base"]


@pytest.mark.parametrize(
    ("imports", "meanings"),
    [
        ("from sqlalchemy import select\nfrom flask import json", ["function", "flask.json"]),
        ("import sqlalchemy, flask", ["function", "json"]),
        ("import sqlalchemy, flask, select", ["module", "json"]),
    ],
)
def test_what_the_project_imports_beats_a_module_that_it_does_not(
    script, repl, project, imports, meanings
):
    (project / "web.py").write_text(f"{imports}\nimport flask\nsite = flask.Flask('site')")
    target = script("import web\nprint('ready')\ninput()", python=need(toolchain.apps) / "python")
    code = "type(select).__name__, json.__name__, g.get('user'), current_app.name"
    assert repl.value(target, code) == [*meanings, None, "site"]


TWICE = """
import sys
import uvicorn
from fastapi import FastAPI
app, hits = FastAPI(), []

@app.get("/ready")
def ready():
    hits.append(1)
    return "old"

if __name__ == "__main__":
    port = int(sys.argv[1])
    %s
"""


@pytest.mark.parametrize(
    ("run", "is_noted"),
    [
        ("uvicorn.run('main:app', port=port, reload=True, reload_dirs=['empty'])", False),
        ("uvicorn.run('main:app', port=port)", False),
        ("import main; uvicorn.run(app, port=port)", True),
    ],
)
def test_names_mean_the_copy_that_serves(start, repl, project, scratch, run, is_noted):
    (project / "empty").mkdir()
    (project / "main.py").write_text(TWICE % run)
    port = free_port()
    server = start(need(toolchain.apps) / "python", "main.py", port, port=port)
    server.wait_for_http()
    answer = repl("--json", f":{port}", "bool(hits), app.middleware_stack is not None").json
    assert answer["value"] == [True, True]
    assert any("loaded twice" in note for note in answer["notes"]) == is_noted
    (scratch / "main.py").write_text((TWICE % run).replace('"old"', '"new"'))
    assert repl(f":{port}", f"probe.reload(ready, file='{scratch}/main.py')").code == 0
    assert server.get("/ready") == '"new"'


def test_a_launchers_globals_do_not_hide_the_apps_module(serve, repl):
    assert repl.value(serve(*SERVERS["uvicorn"]), "main.state") == {"hits": 0}


def test_app_is_the_application_even_in_app_py(start, repl, project):
    (project / "app.py").write_text("import flask\napp = flask.Flask('mine')\nhits = 3")
    target = start(need(toolchain.apps) / "python", "-mflask", "shell")
    target.wait_for_log(">>>")
    assert repl.value(target, "app.name, hits") == ["mine", 3]
    assert "import app; app.hits" in repl(target, "app.hits").err
    assert repl.value(target, "import app; app.hits") == 3
