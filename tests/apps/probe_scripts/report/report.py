import time


def duplicates(names):
    return sum(map(names.count, names)) - len(names)


print("ready")
while True:
    duplicates([f"customer {number}" for number in range(2000)])
    time.sleep(0.01)
