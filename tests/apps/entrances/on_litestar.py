import shop
from guarding import guard
from litestar import Litestar, Request, get, post, route


def guarding(app):
    return guard(app)


@get(["/ready", "/private"], middleware=[guarding])
async def ready() -> str:
    return "ready"


@get("/books/{number:int}", sync_to_thread=True)
def book(number: int) -> dict:
    return {"title": shop.title(number)}


@post("/echo", status_code=200)
async def echo(request: Request) -> bytes:
    return await request.body()


@route("/fail", http_method=["GET", "POST"])
async def fail() -> str:
    return shop.fail()


app = Litestar([ready, book, echo, fail])
