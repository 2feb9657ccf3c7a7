import orders
from django.contrib.auth import login
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.http import HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.urls import path


def log_in(request):
    call_command("migrate", verbosity=0)
    login(request, User.objects.get_or_create(username="ada")[0])
    return HttpResponse(get_token(request))


def order(request):
    user = request.user.username
    return JsonResponse({"user": user, "each": orders.each(60, int(request.POST["quantity"]))})


def refund(request):
    if not orders.may_refund(request.user.username):
        raise PermissionDenied
    return HttpResponse()


def rates(request, port):
    return HttpResponse(orders.ask_bank(port))


urlpatterns = [path("ready", log_in), path("order", order), path("refund", refund)]
urlpatterns.append(path("rates/<int:port>", rates))
