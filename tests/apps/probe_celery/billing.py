"""A Celery worker whose queue is in its own memory: `celery -A billing worker --pool=solo`."""

import logging
import sqlite3

from celery import Celery

app = Celery(broker="memory://")
log = logging.getLogger(__name__)
db = sqlite3.connect(":memory:", check_same_thread=False)
db.executescript("create table item (id, price); insert into item values (1, 10), (2, 20), (3, 30)")


class Invoice:
    state = "draft"

    def __init__(self, total):
        self.total = total


def price_of(item):
    return db.execute("select price from item where id = ?", (item,)).fetchone()[0]


def charge(invoice, attempt):
    if attempt == 1:
        raise TimeoutError("the bank is slow")
    invoice.state = "paid"


@app.task
def bill(items):
    invoice = Invoice(sum(map(price_of, items)))
    for attempt in (1, 2):
        try:
            charge(invoice, attempt)
            return invoice.total
        except TimeoutError:
            log.debug("attempt %d failed", attempt)
