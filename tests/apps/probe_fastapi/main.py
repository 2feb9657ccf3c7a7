import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import patches  # noqa: F401
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import PlainTextResponse, StreamingResponse
from pricing import tax_rate, unit_price
from sqlalchemy import ForeignKey, select, text
from sqlalchemy.ext.asyncio import AsyncAttrs, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

engine = create_async_engine(f"sqlite+aiosqlite:///{Path(__file__).parent}/db.sqlite3")
new_session = async_sessionmaker(engine)
lifespans = []
bestsellers = []


class Base(AsyncAttrs, DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "author"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


class Book(Base):
    __tablename__ = "book"
    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    author_id: Mapped[int] = mapped_column(ForeignKey(Author.id))
    author: Mapped[Author] = relationship()


async def send_mail(outbox):
    while True:
        await outbox.get()


@asynccontextmanager
async def lifespan(app):
    lifespans.append(asyncio.get_running_loop())
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with new_session() as session:
        session.add_all(
            Book(title=f"Book {n}", author=Author(name=f"Author {n}")) for n in range(5)
        )
        await session.commit()
        bestsellers[:] = await session.scalars(select(Book).limit(2))
    mailer = asyncio.create_task(send_mail(asyncio.Queue()), name="mailer")
    yield {"greeting": "from the lifespan"}
    mailer.cancel()
    await engine.dispose()


app = FastAPI(lifespan=lifespan, openapi_url=None)
more = APIRouter()


@app.middleware("http")
async def stamp(request, call_next):
    if "break" in request.query_params:
        raise RuntimeError("in the middleware")
    response = await call_next(request)
    response.headers["X-Stamp"] = "stamped"
    return response


@app.exception_handler(LookupError)
async def apologise(request, error):
    return PlainTextResponse("sorry", 500)


@app.get("/ready")
async def ready():
    return tax_rate("DE")


@app.get("/traffic")
async def traffic():
    async with new_session() as session:
        return {"users": await session.scalar(text("select count(*) as traffic from author"))}


@app.get("/books")
async def books():
    authors = {}
    async with new_session() as session:
        for book in await session.scalars(select(Book)):
            authors[book.title] = (await book.awaitable_attrs.author).name
    return authors


@app.get("/quote")
def quote(quantity: int):
    return {"each": unit_price(60, quantity)}


@app.post("/echo")
async def echo(request: Request):
    return {"body": (await request.body()).decode(), "tag": request.headers.get("X-Tag")}


@more.get("/sorry")
async def sorry():
    return {}["Book"]


@more.get("/caught")
async def caught():
    try:
        return unit_price(1, 0)
    except ArithmeticError:
        return PlainTextResponse("sorry", 500)


@more.get("/context")
async def context(request: Request):
    return [request.state.greeting, lifespans == [asyncio.get_running_loop()]]


@more.get("/spin")
async def spin(request: Request):
    while (await request.receive())["type"] != "http.disconnect":
        await asyncio.sleep(0.01)


@more.get("/events")
async def events():
    async def ticks():
        while True:
            yield "data: tick\n\n"
            await asyncio.sleep(0.05)

    return StreamingResponse(ticks(), media_type="text/event-stream")


app.include_router(more, prefix="/more")
