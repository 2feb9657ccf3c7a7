import functools

import pricing

original = pricing.shipping


@functools.wraps(original)
def free_shipping(weight):
    return 0 if weight < 1 else original(weight)


pricing.shipping = free_shipping
