"""The Django site that recordings are measured on: `python site_.py PORT [kolo]`.

Its page makes two queries, renders a template, and makes 201 calls of the project's functions.
"""

import logging
import sys
import time
from wsgiref.simple_server import WSGIRequestHandler, make_server

import django
from django.conf import settings

PAGE = """<h1>{{ count }} permissions</h1><table>{% for row in rows %}<tr><td>{{ row.name|title }}
<td>{{ row.model }}<td>{{ row.price|floatformat:2 }}</tr>{% endfor %}</table>"""
settings.configure(
    DEBUG=True,
    SECRET_KEY="for the benchmark",
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
    MIDDLEWARE=[
        *(["kolo.middleware.KoloMiddleware"] if "kolo" in sys.argv else []),
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "loaders": [
                    (
                        "django.template.loaders.cached.Loader",
                        [("django.template.loaders.locmem.Loader", {"page.html": PAGE})],
                    )
                ]
            },
        }
    ],
)
django.setup()
from django.contrib.auth.models import Permission  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.shortcuts import render  # noqa: E402
from django.urls import path  # noqa: E402


def rate(country):
    return {"DE": 0.19, "FR": 0.2}[country]


def taxed(amount, country):
    factor = 1 + rate(country)
    return round(amount * factor, 2)


def price(permission):
    total = 0
    for country in ("DE", "FR", "DE", "FR"):
        total += taxed(permission.pk, country)
    return total


def describe(permission):
    model = permission.content_type.model
    return {"name": permission.name, "model": model, "price": price(permission)}


def page(request):
    permissions = Permission.objects.select_related("content_type")[:20]
    context = {"rows": list(map(describe, permissions)), "count": Permission.objects.count()}
    logging.getLogger("site").info("listed %d", len(context["rows"]))
    return render(request, "page.html", context)


def cpu(request):
    return HttpResponse(time.process_time())


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


urlpatterns = [path("", page), path("ready", cpu)]
call_command("migrate", verbosity=0)
make_server(
    "127.0.0.1", int(sys.argv[1]), get_wsgi_application(), handler_class=Quiet
).serve_forever()
