"""An async write that is left open is rolled back on old versions of SQLAlchemy too."""

import sqlite3
from contextlib import closing

import pytest
from lib import toolchain
from support import need, needs_wake

pytestmark = needs_wake
APP = """
import asyncio
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
engine = create_async_engine("sqlite+aiosqlite:///db")
async def main():
    async with engine.begin() as connection:
        await connection.execute(text("create table t(x)"))
    print("ready")
    await asyncio.sleep(3600)
asyncio.run(main())
"""


@pytest.mark.parametrize("environment", ["sqlalchemy14", "sqlalchemy20"])
@pytest.mark.parametrize("opener", ["AsyncSession(engine)", "await engine.connect()"])
@pytest.mark.parametrize("session", [[], ["--session=s"]])
def test_an_open_async_write(script, repl, project, environment, opener, session):
    app = script(APP, python=need(toolchain.environment, environment, "3.11") / "python")
    code = f"__main__.kept = db = {opener}; await db.execute(text('insert into t values (1)'))"
    call = repl(app, *session, code)
    assert call.code == 0 and "left a SQLAlchemy transaction open" in call.err, call
    assert repl("detach", app).code == 0
    with closing(sqlite3.connect(project / "db", timeout=5)) as db:
        db.execute("begin exclusive")
        assert db.execute("select count(*) from t").fetchone() == (0,)
