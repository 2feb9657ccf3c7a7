"""The web probes on every kind of server: they answer as a real client is answered."""

import json

import pytest
from lib import toolchain
from lib.targets import fetch, wait_for
from support import need, needs_wake
from web_servers import SERVERS, served

pytestmark = needs_wake
REQUESTS = [
    ("GET", "/books/7", None, {}),
    ("GET", "/private", None, {}),
    ("GET", "/private", None, {"X-Key": "open"}),
    ("POST", "/echo", "a body", {}),
]


@pytest.fixture(scope="module", params=SERVERS)
def site(request):
    with served(request.param) as site:
        site.name = request.param
        yield site


def on(*names):
    return pytest.mark.parametrize("site", names, indirect=True)


def test_a_probe_gets_what_a_real_client_gets(site):
    real = [
        list(fetch(site.port, path, method, body=body, headers=headers))
        for method, path, body, headers in REQUESTS
    ]
    code = f"""
sent = [probe.request(path, how, data=body, headers=more) for how, path, body, more in {REQUESTS}]
[[one.status, one.body] for one in sent]"""
    assert site.value(code) == real
    assert site.name == "werkzeug" or real[1] == [401, "who are you?"]


def test_the_exception_behind_a_500(site):
    failed = site.value('probe.errors(); r = probe.request("/fail"); [r.status, r.error.at]')
    assert failed == [500, "shop.py:18"]
    fetch(site.port, "/nowhere"), fetch(site.port, "/fail")
    (error,) = site.value("probe.errors(stop=True)")
    assert (error["request"], error["type"]) == ("GET /fail", "ZeroDivisionError")


def test_a_real_url_finds_its_route(site):
    route = site.value('probe.routes("http://localhost/books/7?page=2")')[-1]
    assert route["view"].lower().endswith("book") and route["at"].startswith("on_")
    assert {name: int(number) for name, number in route["arguments"].items()} == {"number": 7}
    assert "/books/7/8 goes to no view" in site('probe.routes("/books/7/8")').out
    assert [one["methods"] for one in site.value('probe.routes("/echo")')] in ([["POST"]], [[]])
    names = " ".join(layer["name"].lower() for layer in site.value("probe.middleware()"))
    assert site.name in ("werkzeug", "tornado", "uvloop litestar") or "guard" in names


@on("unknown")
def test_a_guess_has_a_note(site):
    assert "we took its outermost layer, on_wsgi.Guard" in site('probe.request("/ready")').err


@on("waitress")
def test_cookies_and_files(site):
    files = '{"cover": ("a b.txt", "text", "text/plain")}'
    code = f'probe.request("/upload", data={{"title": "é"}}, files={files}).json'
    assert site.value(code) == ["a b.txt", "text/plain", "text", "é"]
    code = """
def cookies(environ, start_response):
    start_response("200 OK", [("Set-Cookie", "session=hunter2; HttpOnly")])
    return [environ["HTTP_COOKIE"].encode()]
probe.request("/", headers={"Cookie": "a=1; b=2"}, cookies={"b": None, "c": 3}, app=cookies)"""
    assert site(code).out.endswith("set-cookie: session=***; HttpOnly\n\na=1; c=3\n")
    assert "HTTP cannot carry" in site(r'probe.request("/", headers={"a": "b\r\nc: d"})').err


@on("uvicorn")
def test_gzip_and_background_tasks(site):
    code = 'r = probe.request("/big", headers={"accept-encoding": "gzip"})\n'
    code += '[r.headers["content-encoding"], r.size < 5000, len(r.json["text"])]'
    assert site.value(code) == ["gzip", True, 200_000]
    call = site('r = probe.request("/later?seconds=3600"); [r.status, r.ms < 3600e3]', "--json")
    assert call.json["value"] == [200, True] and "background" in call.json["notes"][0]


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("uvicorn on_fastapi:application --port {port} --root-path /api", "/ready"),
        ("hypercorn on_fastapi:application -b 127.0.0.1:{port} --root-path /api", "/api/ready"),
        ("waitress-serve --listen 127.0.0.1:{port} --url-prefix /api on_wsgi:app", "/api/ready"),
    ],
)
def test_the_servers_root_path(command, path):
    with served(command, ready=path) as site:
        assert site.value(f"probe.request({path!r}).body") == site.target.get(path) == "/api"


@on("daphne")
def test_rest_framework_and_channels(site):
    code = '[probe.request("/orders/").status, probe.request("/orders/", user="ada").json]'
    assert site.value(code) == [401, "ada"]
    assert "'left' is inactive" in site('probe.request("/orders/", user="left")').err
    assert "user= had no effect" in site('probe.request("/private", user="ada")').err

    site.value("probe.errors()")
    assert [fetch(site.port, path)[0] for path in ("/orders/", "/orders/1/refund/")] == [401, 500]
    assert [one["request"] for one in site.value("probe.errors(stop=True)")] == [
        "GET /orders/1/refund/"
    ]

    routes = {one["view"]: one["methods"] for one in site.value("probe.routes()")}
    assert routes["on_django.Orders"] == ["GET", "POST"]
    assert routes["on_django.Orders.refund"] == ["GET"]
    (chat,) = site.value('probe.routes("/chat/lobby")')
    assert (chat["methods"], chat["view"]) == (["WS"], "on_django.Chat")
    kinds = {one["name"].split(".")[-1]: one["kind"] for one in site.value("probe.middleware()")}
    assert kinds["AuthMiddleware"] == "websocket middleware"


@on("daphne")
def test_a_page_prints_as_its_text(site):
    printed = site('probe.request("/nowhere")').out
    assert "title: Page not found at /nowhere" in printed and "<" not in printed.split("Django")[0]


def test_a_cache_whose_keys_are_hashed(redis):
    with served("daphne", env={"REDIS_URL": redis}) as site:
        code = """
from django.core.cache import cache
cache.set("user:1", "Ada"), cache.set("user:2", "Bob"), cache._cache.get_client().set("other", 1)
[probe.cache()[0], probe.cache("user:1").entries]"""
        listing, (found,) = site.value(code)
        assert (listing["count"], found["value"]) == (2, "Ada")
        assert "only a whole key" in listing["note"]


def test_a_framework_that_we_do_not_know_is_not_said_to_be_empty(serve, repl):
    server = serve("wsgi", "gunicorn -b 127.0.0.1:{port} plain")
    target = f":{server.port}"
    assert "cannot see inside plain.application" in repl(target, "probe.routes()").err
    assert "cannot see inside plain.application" in repl(target, "probe.middleware()").out
    assert repl.value(target, 'probe.request("/").body') == "1"


def test_flask_with_no_app_costs_no_walk_of_the_heap(script, repl):
    source = """
        import sys, flask
        walks = []
        sys.addaudithook(lambda event, _: event == "gc.get_referrers" and walks.append(1))
        print("ready")
        input()
        late = flask.Flask("late")
        input()
    """
    target = script(source, python=need(toolchain.apps) / "python")
    repl(target, "1")
    counts = [repl.value(target, "len(walks)") for _ in range(4)]
    assert counts[1] == counts[3]
    target.type("\n")
    wait_for(lambda: json.loads(repl("--json", target, "flask.current_app.name").out)["ok"])
