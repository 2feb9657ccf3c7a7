from django.core.management import call_command
from django.http import HttpResponse, JsonResponse

from .models import Author, Book

state = {"hits": 0}


def ready(request):
    call_command("migrate", run_syncdb=True, verbosity=0)
    if not Book.objects.exists():
        for number in range(5):
            author = Author.objects.create(name=f"Author {number}")
            Book.objects.create(title=f"Book {number}", author=author)
    return HttpResponse("ready")


def count(request):
    state["hits"] += 1
    return HttpResponse(str(state["hits"]))


def books(request):
    return JsonResponse({book.title: book.author.name for book in Book.objects.all()})
