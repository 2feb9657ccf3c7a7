"""What the probes must know of libraries that the app may not have loaded."""

# What a probe needs, for its message when the app has none of it.
FOR_LOGIN = "Django and its AuthenticationMiddleware"
FOR_QUERIES = "Django or SQLAlchemy"
FOR_ERRORS = "Django, Flask or Starlette"
FOR_ROUTES = "a Django, Flask, FastAPI, Starlette or aiohttp app"
CACHES = "Django cache, Flask-Caching"

# Log lines that name a request, besides an access log's. Patterns with `url` and perhaps `method`.
LOG_LINES = (
    r"Exception on (?P<url>/.*) \[(?P<method>[A-Z]+)\]",  # Flask
    r"(?:Error|Found|Request|Forbidden|Unauthorized|Allowed): (?P<url>/\S*)",  # Django
)
