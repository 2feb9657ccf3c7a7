import threading
import time


class Account:
    def __init__(self):
        self.lock, self.balance = threading.Lock(), 100


accounts = {"ada": Account(), "bob": Account()}
both_began = threading.Barrier(2, action=lambda: print("ready"))


def transfer(source, target):
    with source.lock:
        both_began.wait()
        with target.lock:
            source.balance, target.balance = source.balance - 1, target.balance + 1


threading.Thread(target=transfer, args=[*accounts.values()], name="rent").start()
threading.Thread(target=transfer, args=[*reversed(accounts.values())], name="refund").start()
time.sleep(3600)
