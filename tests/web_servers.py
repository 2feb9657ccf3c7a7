"""The apps of tests/apps/entrances, on each server that can serve them."""

import contextlib
import functools
import shutil
import tempfile
from pathlib import Path

import psutil
from lib import toolchain
from lib.targets import Target, free_port
from support import APPS, Repl, need

GUNICORN = "gunicorn -b 127.0.0.1:{port} "
SERVERS = {
    "werkzeug": "flask --app on_wsgi run --debug --no-reload --port {port}",
    "waitress": "waitress-serve --listen 127.0.0.1:{port} on_wsgi:application",
    "gunicorn sync": GUNICORN + "on_wsgi:application --preload",
    "gunicorn gthread": GUNICORN + "on_wsgi:application --threads 2",
    "gunicorn gevent": GUNICORN + "on_wsgi:application -k gevent",
    "gunicorn asgi": GUNICORN + "on_fastapi:application -k asgi",
    "granian wsgi": "granian --interface wsgi on_wsgi:application --port {port}",
    "granian asgi": "granian --interface asgi on_fastapi:application --port {port}",
    "uvicorn": "uvicorn on_fastapi:application --loop asyncio --port {port}",
    "uvloop litestar": "uvicorn on_litestar:app --loop uvloop --port {port}",
    "hypercorn": "hypercorn on_fastapi:application -b 127.0.0.1:{port}",
    "hypercorn quart": "hypercorn on_quart:app -b 127.0.0.1:{port}",
    "daphne": "daphne -b 127.0.0.1 -p {port} on_django:application",
    "sanic": "sanic on_sanic:app --single-process --no-motd --port {port}",
    "aiohttp": "python on_aiohttp.py {port}",
    "tornado": "python on_tornado.py {port}",
    "unknown": "python on_its_own.py {port}",
}


class Served:
    """A running server, and the command aimed at it."""

    def __init__(self, target, repl):
        self.target, self.repl, self.port = target, repl, target.port

    @functools.cached_property
    def worker(self):
        return self.repl("--json", f":{self.port}", "1").json["pid"]

    def workers(self):
        return [child.pid for child in psutil.Process(self.target.pid).children()]

    def __call__(self, code, *options):
        return self.repl(self.worker, code, *options)

    def value(self, code, *options):
        return self.repl.value(self.worker, code, *options)


@contextlib.contextmanager
def served(command, version=toolchain.MAIN, ready="/ready", **options):
    with tempfile.TemporaryDirectory(prefix="ar", ignore_cleanup_errors=True) as scratch:
        folder, port = Path(scratch, "project").resolve(), free_port()
        shutil.copytree(APPS / "entrances", folder)
        program, *words = SERVERS.get(command, command).format(port=port).split()
        programs = need(toolchain.environment, "web", version)
        with Target([programs / program, *words], folder, port=port, **options) as target:
            target.wait_for_http(ready)
            yield Served(target, Repl(Path(scratch, "state")))
