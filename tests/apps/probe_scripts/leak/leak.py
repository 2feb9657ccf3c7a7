import itertools
import os
import time


class Thumbnails:
    def __init__(self):
        self.by_id = {}

    def render(self, number):
        self.by_id[number] = os.urandom(20_000)


def main():
    thumbnails = Thumbnails()
    print("ready")
    for number in itertools.count():
        thumbnails.render(number)
        time.sleep(0.01)


main()
