from django.urls import include, path
from shop import views

more = [
    path("page", views.page),
    path("async", views.books_async),
    path("me", views.me, name="me"),
    path("sorry", views.sorry),
    path("caught", views.caught),
]
urlpatterns = [
    path("ready", views.ready),
    path("traffic", views.traffic),
    path("books", views.books),
    path("quote", views.quote),
    path("echo", views.Echo.as_view()),
    path("more/", include((more, "more"))),
]
