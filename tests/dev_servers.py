"""The servers that the tests start, each on a project of tests/apps."""

GUNICORN = "gunicorn web:create_app() -b 127.0.0.1:{port} "
SERVERS = {
    "django": ("django", "python manage.py runserver 127.0.0.1:{port}"),
    "flask": ("flask", "flask --app web run --debug --port {port}"),
    "uvicorn --reload": ("fastapi", "uvicorn main:app --reload --loop asyncio --port {port}"),
    "uvicorn": ("fastapi", "uvicorn main:app --loop asyncio --port {port}"),
    "uvloop --reload": ("fastapi", "uvicorn main:app --reload --loop uvloop --port {port}"),
    "uvloop": ("fastapi", "uvicorn main:app --loop uvloop --port {port}"),
    "fastapi dev": ("fastapi", "fastapi dev --port {port}"),
    "gunicorn sync": ("flask", GUNICORN),
    "gunicorn gthread": ("flask", GUNICORN + "--threads 2"),
    "gunicorn gevent": ("flask", GUNICORN + "-k gevent"),
    "gunicorn --preload": ("flask", GUNICORN + "--preload"),
    "aiohttp": ("aiohttp", "python server.py {port}"),
    "granian": ("fastapi", "granian --interface asgi main:app --port {port}"),
    "hypercorn": ("fastapi", "hypercorn main:app -b 127.0.0.1:{port}"),
}
