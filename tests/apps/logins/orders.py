"""What the three apps of this folder share. A test edits `each` while they run."""

import http.client
import logging


def each(total, quantity):
    return total / quantity


def may_refund(user):
    return user == "boss"


def ask_bank(port):
    logging.getLogger("shop").info("asking the bank")
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/rates")
    return connection.getresponse().status
