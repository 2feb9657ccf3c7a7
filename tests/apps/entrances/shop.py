"""What the apps of this folder share. Each has the same routes, and a guard at its outer edge."""

import logging
import sqlite3
import time

BIG = "0123456789" * 20_000


def title(number):
    logging.getLogger("shop").debug("looking up %s", number)
    time.sleep(0.005)  # so that requests overlap
    connection = sqlite3.connect(":memory:")
    try:
        return connection.execute("select 'Book ' || ?", [number]).fetchone()[0]
    finally:
        connection.close()


def fail():
    return 1 / 0


def chunks():
    for number in range(3):
        time.sleep(0.01)
        yield f"part {number}\n".encode()


def is_refused(path, key):
    return path.endswith("/private") and key != "open"
