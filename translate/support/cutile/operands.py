"""Short names for forms that would crowd a kernel."""

import cuda.tile as ct

from translate.support.cutile.device import trunc_div


def as_tf32(x, is_allowed=True):
    """An operand of a product. Of float32, the tensor cores take only the leading bits."""
    return x.astype(ct.tfloat32) if x.dtype == ct.float32 and is_allowed else x


def divide(a, b):
    """In float32 it is off by two units in the last place at most."""
    return ct.truediv(a, b, rounding_mode=ct.RoundingMode.FULL) if (a / b).dtype == ct.float32 else a / b


def trunc_cdiv(a, b):
    """`ct.cdiv`, for numbers that are not negative."""
    return trunc_div(a + (b - 1), b)
