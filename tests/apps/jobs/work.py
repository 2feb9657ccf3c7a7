"""Work with queries, HTTP calls, log records and swallowed exceptions, on the standard library."""

import asyncio
import contextlib
import http.client
import logging
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

log = logging.getLogger("work")
db = sqlite3.connect(":memory:", check_same_thread=False)
db_lock = threading.Lock()
pool = ThreadPoolExecutor(2)
port = 0


class Order:
    touched = 0

    def __init__(self, number):
        self.number = number
        self.state = "new"

    def __repr__(self):
        Order.touched += 1
        return "its own repr"

    def pay(self):
        self.state = "paid"


def ask(value):
    with db_lock:
        return db.execute("select ?", (value,)).fetchone()[0]


def fetch(path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    with contextlib.closing(connection):
        return connection.getresponse().status


def flaky(attempt):
    if attempt < 2:
        raise TimeoutError(f"attempt {attempt}")
    return "sent"


def with_retries():
    for attempt in range(3):
        try:
            return flaky(attempt)
        except TimeoutError:
            log.debug("retrying %d", attempt)


def prices(count):
    for number in range(count):
        yield ask(number)


def checkout(order, password="hunter2"):
    total = 0
    for price in prices(3):
        total += price
    log.debug("total of %s is %d", order, total)
    outcome = max(
        with_retries(),
        "",
    )
    order.pay()
    return {"total": total, "outcome": outcome, "status": fetch("/slow?token=abc")}


def fail(reason):
    raise ValueError(reason)


@contextlib.contextmanager
def guard():
    yield


def survive():
    try:
        with guard():
            fail("guarded")
    except ValueError:
        return "survived"


def in_pool(tag):
    return ask(tag)


async def in_task(tag):
    await asyncio.sleep(0.001)
    return ask(tag)


async def spread(tag):
    loop = asyncio.get_running_loop()
    await asyncio.gather(in_task(tag), in_task(tag))
    await loop.run_in_executor(pool, in_pool, tag)
    await asyncio.to_thread(in_pool, tag)
    thread = threading.Thread(target=in_pool, args=(tag,))
    thread.start()
    await loop.run_in_executor(None, thread.join)
    log.debug("done with %s", tag)


async def crowd(count):
    await asyncio.gather(*(spread(f"job {number}") for number in range(count)))


def tiny(number):
    return number + 1


def needle():
    time.sleep(0.3)


def heavy(count):
    for number in range(count):
        tiny(number)
    needle()
    survive()
    return ask("last")


def make_counter():
    count = 0

    def step(by):
        nonlocal count
        count += by
        return count

    return step


counter = make_counter()
