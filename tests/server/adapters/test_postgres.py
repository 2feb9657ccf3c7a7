"""Connections, locks and transactions as a real PostgreSQL server sees them."""

import subprocess

import databases
import pytest
from lib import toolchain
from lib.targets import wait_for
from support import need, needs_wake

pytestmark = needs_wake
DJANGO = """
    import asyncio, django
    from django.conf import settings
    from django.db import connection, transaction
    database = dict(ENGINE="django.db.backends.postgresql", NAME="postgres", USER="dev",
                    HOST="127.0.0.1", PORT={port})
    settings.configure(DEBUG=True, DATABASES=dict(default=database))
    django.setup()
    def run(sql):
        connection.cursor().execute(sql)
    async def main():
        print("ready")
        await asyncio.sleep(3600)
    asyncio.run(main())
"""
SQLALCHEMY = """
    import asyncio, gc
    from sqlalchemy import create_engine, text
    from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
    from sqlalchemy.orm import sessionmaker
    gc.disable()  # so that the collector gives nothing back for us
    url = "postgresql+%s://dev@127.0.0.1:{port}/postgres"
    psycopg_session = sessionmaker(create_engine(url % "psycopg"))
    asyncpg_session = async_sessionmaker(create_async_engine(url % "asyncpg"))
    async def main():
        print("ready")
        await asyncio.sleep(3600)
    asyncio.run(main())
"""
DRIVERS = pytest.mark.parametrize(
    "execute",
    ["psycopg_session().execute(text({!r}))", "await asyncpg_session().execute(text({!r}))"],
)


class Database:
    def __init__(self, programs, port):
        self._psql, self.port = programs / "psql", port

    def ask(self, sql):
        command = [self._psql, "-XAtc", sql, f"postgresql://dev@127.0.0.1:{self.port}/postgres"]
        return subprocess.check_output(command, text=True).strip()

    def connections(self, condition="true"):
        others = "backend_type = 'client backend' and pid <> pg_backend_pid()"
        return int(
            self.ask(f"select count(*) from pg_stat_activity where {others} and {condition}")
        )

    def transactions(self):
        return self.connections("xact_start is not null")


@pytest.fixture(scope="module")
def server():
    with databases.postgres() as (programs, postgres):
        yield Database(programs, postgres.port)


@pytest.fixture
def database(server):
    wait_for(lambda: server.connections() == 0)
    server.ask("drop table if exists item; create table item as select 1 as n")
    return server


@pytest.fixture
def app(script, database):
    python = need(toolchain.apps) / "python"
    return lambda source: script(source.format(port=database.port), python=python)


@pytest.mark.parametrize("code", ["run({!r})", "await asgiref.sync.sync_to_async(run)({!r})"])
def test_django_connections_end_with_their_session(app, database, repl, code):
    target = app(DJANGO)
    for session in ([], [], ["--session=s"], ["--session=s"]):
        assert repl(target, *session, code.format("select 1")).err == ""
    wait_for(lambda: database.connections() == 1)
    repl("detach", target)
    wait_for(lambda: database.connections() == 0)


@pytest.mark.parametrize("begin", ["t = transaction.atomic(); t.__enter__()", "run('begin')"])
def test_a_django_transaction_left_open_gets_a_note(app, database, repl, begin):
    call = repl(app(DJANGO), f"{begin}; run('delete from item')")
    assert "open; it was rolled back" in call.err, call
    wait_for(lambda: database.connections() == 0)
    assert database.ask("select count(*) from item") == "1"


@DRIVERS
def test_reads_hold_two_connections_at_most(app, database, repl, execute):
    target, read = app(SQLALCHEMY), execute.format("with t as (select 1) select * from item")
    assert (repl(target, read).err, database.transactions()) == ("", 0)
    calls = [repl(target, "--session=s", read) for _ in range(20)]
    assert {(call.code, "open" in call.err) for call in calls} == {(0, False)}
    assert database.transactions() == 2
    repl("detach", target)
    assert database.transactions() == 0


@DRIVERS
def test_a_lock_is_kept_for_the_session(app, database, repl, execute):
    target, free = app(SQLALCHEMY), "select n from item for update skip locked"
    call = repl(target, "--session=s", execute.format("select n from item for update"))
    assert "it stays open" in call.err, call
    for _ in range(3):
        repl(target, "--session=s", execute.format("select 1"))
    assert database.ask(free) == ""
    repl("detach", target)
    assert database.ask(free) == "1"


@DRIVERS
@pytest.mark.parametrize(("sql", "code"), [("select 1 / 0", 1), ("select pg_sleep(3)", 124)])
def test_a_query_that_fails_or_is_stopped_leaves_the_pool_sound(
    app, database, repl, execute, sql, code
):
    target = app(SQLALCHEMY)
    repl(target, execute.format("select 1"))
    assert repl(target, f"--timeout={0.2 * (code == 124)}", execute.format(sql)).code == code
    wait_for(lambda: database.transactions() == 0)
    assert repl.value(target, f"({execute.format('select n from item')}).scalar()") == 1


@pytest.mark.parametrize("session", ["psycopg_session()", "asyncpg_session()"])
def test_a_write_under_autocommit_is_not_called_rolled_back(app, database, repl, session):
    wait = "await " * ("asyncpg" in session)
    code = f"""
        c = {wait}{session}.connection(execution_options=dict(isolation_level="AUTOCOMMIT"))
        {wait}c.execute(text("delete from item"))
    """
    call = repl(app(SQLALCHEMY), code)
    assert (call.code, call.err, database.ask("select count(*) from item")) == (0, "", "0")


@DRIVERS
def test_probe_sql_sees_each_driver(app, repl, execute):
    target, read = app(SQLALCHEMY), execute.format("select n from item")
    repl(target, read)
    code = f"with probe.sql() as q:\n for _ in range(3): {read}\n[one['count'] for one in q.groups]"
    assert repl.value(target, code) == [3]


def test_main_thread_waits_for_a_psycopg2_query_to_end(script, database, repl):
    """The driver holds the connection's mutex meanwhile, so a query of ours would deadlock."""
    source = f"""
        import psycopg2, time
        cursor = psycopg2.connect("postgresql://dev@127.0.0.1:{database.port}/postgres").cursor()
        print("ready")
        try:
            cursor.execute("select pg_sleep(3600)")
        except psycopg2.errors.QueryCanceled:
            cursor.connection.rollback()
        time.sleep(3600)
    """
    target = script(source, python=need(toolchain.environment, "psycopg2") / "python")
    wait_for(lambda: database.connections("wait_event = 'PgSleep'"))
    code = "cursor.execute('select n from item'); cursor.fetchone()"
    try:
        assert repl(target, "--main-thread", "--timeout=0.5", code).code == 124
    finally:
        database.ask(
            "select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'"
        )
    assert repl.value(target, "--main-thread", "--timeout=20", code) == [1]
