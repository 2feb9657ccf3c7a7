import functools


def unit_price(total, quantity):
    return total / quantity


def shipping(weight):
    return 5 + weight


@functools.lru_cache(maxsize=8)
def tax_rate(country):
    return {"DE": 19, "FR": 20}[country]
