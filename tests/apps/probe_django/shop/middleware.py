from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpResponse
from django.utils.deprecation import MiddlewareMixin


def stamp(get_response):
    def add_header(request):
        response = get_response(request)
        response["X-Stamp"] = "stamped"
        return response

    return add_header


class Unused:
    def __init__(self, get_response):
        raise MiddlewareNotUsed


class Apologise(MiddlewareMixin):
    def process_exception(self, request, exception):
        if isinstance(exception, LookupError):
            return HttpResponse("sorry", status=500)
