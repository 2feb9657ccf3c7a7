"""What evaluated code takes from SQLAlchemy's pools goes back; the app keeps its own."""

import pytest
from lib import toolchain
from lib.targets import wait_for
from support import need, needs_wake

pytestmark = needs_wake
SYNC = """
    import functools, gc, time
    from sqlalchemy import Column, Integer, create_engine, text
    from sqlalchemy.orm import declarative_base, scoped_session, sessionmaker
    gc.disable()  # so that the collector gives nothing back for us
    engine = create_engine("sqlite:///db")
    new_session = sessionmaker(engine)
    scoped = scoped_session(new_session)
    ONE, WRITE = text("select 1"), text("insert into row default values")
    class Row(declarative_base()):
        __tablename__ = "row"
        id = Column(Integer, primary_key=True)
    Row.metadata.create_all(engine)
    def made_by_the_app():
        return new_session()
    def through_the_registry():
        return scoped.scalar(ONE)
    @functools.cache
    def kept_by_the_app():
        return engine.connect()
    the_apps = new_session()
    print("ready")
    input()
"""
ASYNC = """
    import asyncio, sys
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
    engine = create_async_engine("sqlite+aiosqlite:///db")
    new_session = async_sessionmaker(engine)
    begun, go_on, jobs = asyncio.Event(), asyncio.Event(), []
    async def job(session):
        async with session or new_session() as session:
            await session.execute(text("create table row(x)"))
            await session.execute(text("insert into row values (1)"))
            begun.set()
            await go_on.wait()
            await session.execute(text("insert into row values (2)"))
            await session.commit()
            return (await session.scalars(text("select x from row"))).all()
    async def enqueue(with_a_session):
        jobs.append(asyncio.create_task(job(new_session() if with_a_session else None)))
        await begun.wait()
    async def main():
        print("ready")
        await asyncio.sleep(3600)
    {}
"""
TAKEN = "engine.pool.checkedout()"


@pytest.fixture
def app(script):
    return lambda source: script(source, python=need(toolchain.apps) / "python")


@pytest.mark.parametrize(
    "read",
    [
        "new_session().scalar(ONE)",
        "engine.connect().scalar(ONE)",
        "made_by_the_app().scalar(ONE)",
        "through_the_registry()",
    ],
)
def test_reads_do_not_empty_the_pool(app, repl, read):
    target = app(SYNC)
    assert repl(target, read).err == "" and repl.value(target, TAKEN) == 0
    notes = [repl(target, "--session=s", read).err for _ in range(4)]
    assert notes[:2] == ["", ""] and "it stays open" not in notes[3]
    assert repl.value(target, TAKEN) in (1, 2)
    repl("detach", target)
    assert repl.value(target, TAKEN) == 0


@pytest.mark.parametrize("end", ["asyncio.run(main())", "print('ready'); input()"])
def test_async_reads_do_not_empty_the_pool(app, repl, end):
    target = app(ASYNC.format(end))
    read = "await asyncio.gather(new_session().scalar(text('select 1')))"
    for _ in range(4):
        assert repl.value(target, "--session=s", read) == [1]
    assert repl.value(target, TAKEN) == 2
    repl("detach", target)
    assert repl.value(target, TAKEN) == 0


def test_a_session_keeps_its_writes_and_its_objects(app, repl):
    target = app(SYNC)
    code = "s = new_session(); s.add(Row()); s.commit(); row = s.get(Row, 1)"
    assert repl(target, "--session=s", code).err == ""
    call = repl(target, "--session=s", "w = new_session(); w.execute(WRITE)")
    assert "it stays open" in call.err, call
    call = repl(target, "--session=s", "[new_session().scalar(ONE) for _ in range(5)]")
    assert call.err.count("returned to the app's pool") == 1, call
    code = "w.commit(); vars(row)['id'], row in s, s.query(Row).count()"
    assert repl.value(target, "--session=s", code) == [1, True, 2]
    assert "it was rolled back" in repl(target, "s = new_session(); s.add(Row())").err


def test_sessions_that_were_closed_are_not_kept(app, repl):
    target = app(SYNC)
    repl(target, "--session=s", "for _ in range(500):\n with new_session() as s: s.scalar(ONE)")
    code = "gc.collect(); len(probe.instances('sqlalchemy.orm.session.Session'))"
    assert repl.value(target, code) == 2  # `s`, and the app's


def test_the_apps_own_are_left_open(app, repl):
    target = app(SYNC)
    assert repl(target, "kept_by_the_app().scalar(ONE), the_apps.scalar(ONE)").code == 0
    assert repl.value(target, "kept_by_the_app().closed, the_apps.in_transaction()") == [
        False,
        True,
    ]


def test_the_engines_first_connection_is_not_taken_twice(app, repl):
    target = app(SYNC)
    code = "e = create_engine('sqlite:///db'); s = sessionmaker(e)(); s.execute(WRITE)"
    repl(target, "--session=s", code)
    repl(target, "--session=s", "readers = [e.connect() for _ in range(3)]")
    assert repl.value(target, "--session=s", "s.commit(); new_session().query(Row).count()") == 1


@pytest.mark.parametrize(
    ("statement", "kept"),
    [
        ("select * from row for update", True),
        ("with t as (select 1) delete from row", True),
        ("/* update */ with t as (select 'delete') select * from t", False),
        ("explain select 1", False),
    ],
)
def test_a_connection_that_wrote_or_locked_is_kept(app, repl, statement, kept):
    target = app(SYNC)
    code = f"""
        c = engine.connect(); c.connection.execute("begin")  # as other drivers do for any read
        try: c.exec_driver_sql({statement!r}).close()
        except sqlalchemy.exc.OperationalError: pass  # SQLite has no FOR UPDATE
        readers = [engine.connect() for _ in range(2)]
    """
    assert ("it stays open" in repl(target, "--session=s", code).err) is kept
    assert repl.value(target, "--session=s", "not c.closed") is kept


@pytest.mark.parametrize(
    "code",
    [
        "await enqueue(False)",
        "await enqueue(True)",
        "jobs.append(asyncio.create_task(job(new_session()))); await begun.wait()",
    ],
)
def test_a_job_keeps_its_transaction(app, repl, code):
    target = app(ASYNC.format("asyncio.run(main())"))
    assert repl(target, code).err == ""
    assert repl.value(target, "go_on.set(); await jobs[0]") == [1, 2]


@pytest.mark.parametrize(
    "job",
    [
        """
        async def job():
            async with new_session() as s:
                await asyncio.create_task(s.execute(WRITE))
                begun.set(); await asyncio.to_thread(go_on.wait)
                await s.commit()
        running = job()
        """,
        """
        def job():
            with sqlalchemy.orm.Session(sqlalchemy.create_engine("sqlite:///db")) as s:
                s.execute(WRITE)
                begun.set(); go_on.wait()
                s.commit()
        running = asyncio.to_thread(job)
        """,
    ],
    ids=["in a subtask", "on a thread"],
)
def test_a_job_keeps_a_connection_that_its_task_did_not_take(app, repl, job):
    target = app(ASYNC.format("asyncio.run(main())"))
    code = f"""
        async with engine.begin() as c: await c.execute(text("create table row(x)"))
        WRITE = text("insert into row values (1)")
        begun, __main__.go_on = threading.Event(), threading.Event()
        {job}
        jobs.append(asyncio.create_task(running)); await asyncio.to_thread(begun.wait)
    """
    call = repl(target, code)
    assert call.code == 0 and "rolled back" not in call.err, call
    code = "go_on.set(); await jobs[0]; await new_session().scalar(text('select x from row'))"
    assert repl.value(target, code) == 1


def test_nothing_stays_wrapped_after_a_call(app, repl):
    check = "assert not any(hasattr(c.__init__, '__wrapped__') for c in (Connection, Session))"
    imports = "from sqlalchemy import Connection; from sqlalchemy.orm import Session"
    target = app(f"{SYNC}    {imports}; {check}; open('fine', 'w').close(); input()")
    assert repl.value(target, "hasattr(type(the_apps).__init__, '__wrapped__')") is True
    target.type("\n")
    wait_for((target.cwd / "fine").exists)


def test_a_broken_connection_costs_no_answer(app, repl):
    target = app(SYNC)
    code = (
        "c = engine.connect(); c.execute(WRITE); c.connection.driver_connection.close();"
        "c.execute(ONE)"
    )
    assert "closed database" in repl(target, "--session=s", code).err
    call = repl(target, "--session=s", "1 + 1")
    assert (call.out, call.err) == ("=> 2\n", "")
