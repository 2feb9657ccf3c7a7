"""Bare apps that answer first, and only then ask for the request's body."""

import threading
import time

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
                heard.append(environ["wsgi.input"].read(size=4).decode())

    start_response("200 OK", [])
    return Body([b"accepted"])


def in_a_thread(environ, start_response):
    if environ["REQUEST_METHOD"] == "POST":
        reading = threading.Event()

        def read():
            reading.set()
            heard.append(environ["wsgi.input"].read(4).decode())

        threading.Thread(target=read).start()
        reading.wait()
        time.sleep(0.2)  # by when the thread waits for the body
    start_response("200 OK", [])
    return [b"accepted"]
