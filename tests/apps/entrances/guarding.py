import shop


def guard(inner):
    """An ASGI middleware that is a plain function."""

    async def guarded(scope, receive, send):
        key = dict(scope.get("headers", ())).get(b"x-key", b"").decode()
        if scope["type"] == "http" and shop.is_refused(scope["path"], key):
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body", "body": b"who are you?"})
        else:
            await inner(scope, receive, send)

    return guarded
