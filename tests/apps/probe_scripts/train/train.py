import itertools
import time

import pandas as pd


def main():
    df = pd.DataFrame({"x": range(1000), "y": range(0, 3000, 3)}) / 1000
    lr, weight = 0.001, 0.0
    print("ready")
    for epoch in itertools.count(1):
        weight -= lr * float((df.x * (weight * df.x - df.y)).mean())
        time.sleep(0.01 if epoch % 100 else 0.1)


main()
