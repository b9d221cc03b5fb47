"""A macro and a plain helper, with a global of their own."""

import tilelang.language as T

SLOPE = 0.5


def at_least(v, low=SLOPE * 2):
    return T.max(v, low)


@T.macro
def shrunk(v, bias=SLOPE):
    return at_least(v * SLOPE + bias)
