"""Bare apps that answer first, and only then ask for the request's body."""

heard = []


async def asgi(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"accepted"})
        if scope["method"] == "POST":
            heard.append((await receive()).get("body", b"").decode())


def wsgi(environ, start_response):
    class Body(list):
        def close(self):
            if environ["REQUEST_METHOD"] == "POST":
                heard.append(environ["wsgi.input"].read().decode())

    start_response("200 OK", [])
    return Body([b"accepted"])
