from django.urls import path
from shop import views

urlpatterns = [path("", views.count), path("ready", views.ready), path("books", views.books)]
