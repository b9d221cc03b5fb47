"""A macro with a global of its own."""

import tilelang.language as T

SLOPE = 0.5


@T.macro
def shrunk(v):
    return v * SLOPE
