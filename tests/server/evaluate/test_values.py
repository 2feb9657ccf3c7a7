"""Descriptions of objects, and the `value` of what JSON lacks."""

import pytest
from lib import toolchain
from support import need, needs_wake

pytestmark = needs_wake
HOLDING = """
import asyncio, collections, queue, threading, time
touched = []
class Box:
    def __init__(self, held): self.held = held
class Jobs(queue.Queue):
    def qsize(self): touched.append(1)
    __len__ = __repr__ = qsize
async def main():
    lock, reentrant, jobs = threading.Lock(), threading.RLock(), Jobs(5)
    slots, tasks, inbox = threading.Semaphore(0), asyncio.Semaphore(0), asyncio.Queue()
    lock.acquire(), reentrant.acquire(), jobs.put(1), jobs.put(2)
    threading.Thread(target=slots.acquire, daemon=True).start()
    waiting = [asyncio.create_task(one) for one in (tasks.acquire(), tasks.acquire(), inbox.get())]
    while not slots._cond._waiters or not inbox._getters:
        await asyncio.sleep(0.01)
    held = [lock, reentrant, jobs, slots, tasks, inbox, threading.Event(), asyncio.Lock()]
    boxes = [Box(one) for one in [*held, waiting[0], collections.deque([1]), *MORE]]
    print("ready")
    await asyncio.Future()
asyncio.run(main())
"""
DESCRIBED = "[row.value[9:-1] for row in probe.instances(Box).rows], touched"


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_locks_and_queues_are_described_by_their_state(script, repl, version):
    target = script("MORE = []" + HOLDING, version)
    found, touched = repl.value(target, DESCRIBED)
    owner = repl.value(target, "threading.main_thread().ident")
    assert touched == []
    assert set(found) == {
        *("<lock locked>", f"<RLock locked by thread {owner}>", "<Lock unlocked>"),
        *("<Jobs 2 items of 5>", "<Queue 0 items, 1 waiting>", "<deque 1 item>"),
        *("<Semaphore 0 free, 1 waiting>", "<Semaphore 0 free, 2 waiting>"),
        *("<Event not set>", "<Task pending>"),
    }


LIBRARIES = """
import dataclasses, datetime as dt, decimal, enum, sqlite3, typing, uuid
import django, numpy as np, pandas as pd, pydantic, sqlalchemy as sa, sqlalchemy.orm
from django.conf import settings
settings.configure(DEBUG=True, INSTALLED_APPS=["django.contrib.contenttypes"])
django.setup()
class Color(enum.Enum): red = "r"
class Level(enum.IntEnum): high = 3
@dataclasses.dataclass(slots=True)
class Order:
    day: dt.date
    color: Color
    unit: typing.ClassVar[str] = "kg"
class Base(sa.orm.DeclarativeBase): pass
class Book(Base):
    __tablename__ = "book"
    id: sa.orm.Mapped[int] = sa.orm.mapped_column(primary_key=True)
    title: sa.orm.Mapped[str]
class Frame(pd.DataFrame):
    shape = property(lambda self: touched.append(1))
def select(text):
    with sa.create_engine("sqlite://").connect() as connection:
        return connection.execute(sa.text(text)).all()
def bare(text):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute(text).fetchall(), connection.close()
MORE = [np.zeros((3, 4)), np.int64(7), Frame(np.zeros((1000, 2))), pd.Series([1, 2])]
"""
VALUES = {
    "np.int64(7), np.float32(0.5), np.float64(2), np.bool_(1), np.str_('a')": [
        7,
        0.5,
        2,
        True,
        "a",
    ],
    "np.datetime64('2020-01-02'), np.timedelta64(1500, 'ms'), pd.NaT": [
        "2020-01-02",
        "PT1.5S",
        None,
    ],
    "pd.Timestamp('2020-01-02 03:04:05.000000006')": "2020-01-02T03:04:05.000000006",
    "dt.datetime(2020, 1, 2, tzinfo=dt.UTC)": "2020-01-02T00:00:00+00:00",
    "dt.time(3, 4), -dt.timedelta(minutes=10), dt.timedelta()": ["03:04:00", "-PT600S", "PT0S"],
    "decimal.Decimal('1.10'), uuid.UUID(int=0)": ["1.10", "00000000-0000-0000-0000-000000000000"],
    "Order(dt.date(2020, 1, 2), Color.red), Level.high": [{"day": "2020-01-02", "color": "r"}, 3],
    "select('select 1 a, 2 b'), select('select 1 a, 2 a')": [[{"a": 1, "b": 2}], [[1, 2]]],
    "pydantic.create_model('M', day=dt.date)(day='2020-01-02')": {"day": "2020-01-02"},
    "bare('select 1 a')[0]": [{"a": 1}],
    "Book(id=1, title='Dune')": {"id": 1, "title": "Dune"},
    "ContentType(id=1, app_label='a', model='m')": {"id": 1, "app_label": "a", "model": "m"},
    "collections.namedtuple('Point', 'x y')(1, 2)": [1, 2],
}
REASONS = {
    "np.zeros(2)": "JSON has no numpy.ndarray (use .tolist())",
    "[{1}]": "JSON has no set (use sorted())",
    "{1: 2}": "a key in JSON is text, not int",
    "[np.nan]": "JSON has no nan",
    "'x' * 20000": "longer than the cap",
    "x = []; x.append(x); x": "contains itself",
    "Box(1)": "JSON has no Box",
}


def test_the_objects_of_libraries(script, repl):
    target = script(LIBRARIES + HOLDING, python=need(toolchain.environment, "objects") / "python")
    found, touched = repl.value(target, DESCRIBED)
    assert touched == []
    assert set(found) >= {
        *("<ndarray shape=(3, 4) dtype=float64>", "7"),
        *("<Frame shape=(1000, 2)>", "<Series shape=(2,) dtype=int64>"),
    }
    answer = repl("--json", target, f"[{', '.join(f'({code})' for code in VALUES)}]").json
    assert (answer.get("value"), answer["notes"]) == (list(VALUES.values()), [])
    for code, reason in REASONS.items():
        answer = repl("--json", target, code).json
        assert "value" not in answer and reason in " ".join(answer["notes"]), answer["notes"]
    assert "not loaded: title" in repl("--json", target, "Book(id=1)").json["notes"][0]
    assert repl(target, "{1}").err == ""


def test_the_rows_of_asyncpg_and_peewee(script, repl):
    source = """
        import peewee
        from asyncpg.protocol.protocol import _create_record
        class Book(peewee.Model):
            title = peewee.TextField()
        rows = [_create_record({"a": 0, "b": 1}, (1, 2)), Book(id=1, title="Dune")]
        print("ready")
        input()
    """
    target = script(source, python=need(toolchain.environment, "drivers") / "python")
    assert repl.value(target, "rows") == [{"a": 1, "b": 2}, {"id": 1, "title": "Dune"}]
