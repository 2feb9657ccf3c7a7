from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.management import call_command
from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.views import View

from . import patches  # noqa: F401
from .models import Author, Book
from .pricing import tax_rate, unit_price

bestsellers = []


def ready(request):
    call_command("migrate", run_syncdb=True, verbosity=0)
    if not Book.objects.exists():
        User.objects.create(username="ada")
        for number in range(5):
            author = Author.objects.create(name=f"Author {number}")
            Book.objects.create(title=f"Book {number}", author=author)
    bestsellers[:] = Book.objects.all()[:2]
    cache.set("tax:DE", {"rate": tax_rate("DE")}, 3600)
    return HttpResponse("ready")


def traffic(request):
    return JsonResponse({"users": User.objects.filter(last_name="traffic").count()})


def books(request):
    authors = {}
    for book in Book.objects.all():
        authors[book.title] = book.author.name
    return JsonResponse(authors)


def quote(request):
    quantity = int(request.GET["quantity"])
    return JsonResponse({"each": unit_price(60, quantity)})


class Echo(View):
    def post(self, request):
        return JsonResponse({"body": request.body.decode(), "tag": request.headers.get("X-Tag")})


def page(request):
    return render(request, "books.html", {"books": Book.objects.all()})


async def books_async(request):
    names = []
    async for book in Book.objects.all():
        names.append((await Author.objects.aget(pk=book.author_id)).name)
    return JsonResponse({"names": names, "user": (await user_of(request)).username})


@login_required
def me(request):
    return HttpResponse(request.user.username)


def sorry(request):
    unread = Book.objects.all()
    return {}[unread.model.__name__]


def caught(request):
    try:
        return HttpResponse(unit_price(1, 0))
    except ArithmeticError:
        return HttpResponse("sorry", status=500)


async def user_of(request):
    if hasattr(request, "auser"):  # since Django 5.0
        return await request.auser()
    from asgiref.sync import sync_to_async

    await sync_to_async(str)(request.user)
    return request.user
