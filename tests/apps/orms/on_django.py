"""N+1s that no line of a view shows: in a serializer, the admin and a template."""

import os
import time

import django
from django.conf import settings

settings.configure(
    DEBUG=True,
    SECRET_KEY="k",
    ROOT_URLCONF=__name__,
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": "postgres",
            "USER": "dev",
            "HOST": "127.0.0.1",
            "PORT": os.environ["PORT"],
        }
    },
    INSTALLED_APPS=[
        f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "__main__.timing",
    ],
    STATIC_URL="/static/",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
)
django.setup()

from django.contrib import admin  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.core.exceptions import PermissionDenied  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import models  # noqa: E402
from django.http import HttpResponse, JsonResponse  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import exceptions, generics, permissions, serializers  # noqa: E402


def timing(get_response):
    return lambda request: get_response(request)


class Author(models.Model):
    name = models.TextField()

    class Meta:
        app_label, db_table, managed = "auth", "author", False


class Book(models.Model):
    author = models.ForeignKey(Author, models.CASCADE, null=True)

    class Meta:
        app_label, db_table, managed = "auth", "book", False


@admin.register(Book)
class BookAdmin(admin.ModelAdmin):
    list_display = ("id", "author")
    list_select_related = ()


class Row(serializers.Serializer):
    writer = serializers.CharField(source="author.name")


class Rows(generics.ListAPIView):
    queryset, serializer_class = Book.objects.all(), Row


class Private(Rows):
    permission_classes = (permissions.IsAuthenticated,)


class Down(Rows):
    def get_queryset(self):
        raise exceptions.APIException("the warehouse is down")


def books(request):
    return JsonResponse({"names": [book.author.name for book in Book.objects.all()]})


def denied(request):
    raise PermissionDenied("not yours")


def gone(request):
    return HttpResponse(status=410)


def broken(request):
    one, two, three = (Book.objects.all() for _ in range(3))
    raise ValueError(len([one, two, three]))


urlpatterns = [path(view.__name__, view) for view in (books, denied, gone, broken)]
urlpatterns += [path(view.__name__.lower(), view.as_view()) for view in (Rows, Private, Down)]
urlpatterns += [path("admin/", admin.site.urls)]
call_command("migrate", verbosity=0, skip_checks=True)
User.objects.get_or_create(username="root", is_staff=True, is_superuser=True)
application = get_wsgi_application()
print("ready")
time.sleep(3600)
