import asyncio

import shop
from fastapi import BackgroundTasks, FastAPI, Request, Response, WebSocket
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse, StreamingResponse
from guarding import guard

app = FastAPI()
app.add_middleware(GZipMiddleware)


@app.get("/ready")
@app.get("/private")
def ready(request: Request):
    return Response(request.scope["root_path"] or "ready")


@app.get("/books/{number}")
def book(number: int):
    return {"title": shop.title(number)}


@app.post("/echo")
async def echo(request: Request):
    return Response(await request.body())


@app.api_route("/fail", methods=["GET", "POST"])
async def fail():
    return shop.fail()


@app.get("/stream")
def stream():
    return StreamingResponse(shop.chunks())


@app.get("/file")
def file():
    return FileResponse(shop.__file__)


@app.get("/big")
def big():
    return {"text": shop.BIG}


@app.get("/later")
def later(tasks: BackgroundTasks, seconds: float):
    tasks.add_task(asyncio.sleep, seconds)


@app.websocket("/socket")
async def socket(peer: WebSocket):
    await peer.accept()
    await peer.send_text(await peer.receive_text())
    await peer.close()


application = guard(app)
