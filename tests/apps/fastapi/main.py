import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
from fastapi import FastAPI, Request
from sqlalchemy import text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

state = {"hits": 0}
lock = asyncio.Lock()
engine = create_async_engine(f"sqlite+aiosqlite:///{Path(__file__).parents[1]}/db.sqlite3")
new_session = async_sessionmaker(engine)


@asynccontextmanager
async def lifespan(app):
    app.state.loop = asyncio.get_running_loop()
    async with httpx.AsyncClient(trust_env=False) as app.state.http:
        yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


@app.get("/ready")
async def ready():
    return "ready"


@app.get("/")
async def count():
    state["hits"] += 1
    return state["hits"]


@app.get("/everything")
async def everything(request: Request):
    async with lock, new_session() as session:
        response = await app.state.http.get(f"{request.base_url}ready")
        return [response.status_code, await session.scalar(text("select 1"))]
