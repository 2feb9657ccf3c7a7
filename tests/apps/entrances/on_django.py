"""Django with REST framework and Channels."""
# ruff: noqa: E402

import os

import django
import shop
from django.conf import settings
from guarding import guard

settings.configure(
    DEBUG=True,
    SECRET_KEY="for tests",
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    REST_FRAMEWORK={"EXCEPTION_HANDLER": "on_django.apologise"},
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": os.environ.get("REDIS_URL", ""),
            "KEY_FUNCTION": lambda key, prefix, version: f"shop:{key.encode().hex()}",
        }
    },
)
django.setup()
from channels.auth import AuthMiddlewareStack
from channels.generic.websocket import WebsocketConsumer
from channels.routing import ProtocolTypeRouter, URLRouter
from django.contrib.auth.models import Permission, User
from django.core.asgi import get_asgi_application
from django.core.management import call_command
from django.http import HttpResponse, JsonResponse
from django.urls import path
from rest_framework import authentication, decorators, permissions, routers, views, viewsets
from rest_framework.response import Response


def ready(request):
    if not os.path.exists("db.sqlite3"):
        call_command("migrate", verbosity=0)
        User.objects.create(username="ada")
        User.objects.create(username="left", is_active=False)
    return HttpResponse("ready")


def book(request, number):
    return JsonResponse({"title": shop.title(number)})


def echo(request):
    return HttpResponse(request.body)


def fail(request):
    first = second = third = Permission.objects.all()  # the debug page shows each
    return shop.fail() or [first, second, third]


def apologise(error, context):
    return views.exception_handler(error, context) or Response("sorry", 500)


class Orders(viewsets.ViewSet):
    authentication_classes = (authentication.TokenAuthentication,)
    permission_classes = (permissions.IsAuthenticated,)

    def list(self, request):
        return Response(request.user.username)

    def create(self, request):
        return Response(status=201)

    @decorators.action(detail=True, permission_classes=())
    def refund(self, request, pk):
        return shop.fail()


class Chat(WebsocketConsumer):
    def receive(self, text_data):
        self.send(text_data or shop.fail())


router = routers.SimpleRouter()
router.register("orders", Orders, "order")
urlpatterns = [path("ready", ready), path("private", ready), path("books/<int:number>", book)]
urlpatterns += [path("echo", echo), path("fail", fail), *router.urls]
sockets = AuthMiddlewareStack(URLRouter([path("chat/<room>", Chat.as_asgi())]))
application = guard(ProtocolTypeRouter({"http": get_asgi_application(), "websocket": sockets}))
