"""Device helpers for forms that would crowd a kernel."""

import math

import cuda.tile as ct

from translate.support.cutile.device import mix, trunc_div


def as_tf32(x, is_allowed=True):
    """An operand of a product. Of float32, the tensor cores take only the leading bits."""
    return x.astype(ct.tfloat32) if x.dtype == ct.float32 and is_allowed else x


def common(a, b):
    """The dtype in which Triton computes with these two. For bfloat16 and an integer that is float32."""
    is_widened = ct.static_eval(ct.bfloat16 in (a, b) and not ("float" in a.name and "float" in b.name))
    return ct.float32 if is_widened else mix(a, b)


def promoted(x, other):
    """An operand, for arithmetic with a value of that other dtype."""
    return ct.astype(x, common(x.dtype, other))


def saturated(number, dtype):
    """In float8, a number that is too large becomes the largest that there is."""
    largest = ct.static_eval({ct.float8_e4m3fn: 448, ct.float8_e5m2: 57344}.get(dtype, math.inf))
    return ct.static_eval(math.copysign(largest, number) if abs(number) > largest else number)


def divide(a, b):
    """In float32 it is off by two units in the last place at most."""
    return ct.truediv(a, b, rounding_mode=ct.RoundingMode.FULL) if (a / b).dtype == ct.float32 else a / b


def approx_exp(x):
    return ct.exp(x, rounding_mode=ct.RoundingMode.APPROX) if x.dtype == ct.float32 else ct.exp(x)


def approx_exp2(x):
    return ct.exp2(x, flush_to_zero=True) if x.dtype == ct.float32 else ct.exp2(x)


def trunc_cdiv(a, b):
    """`ct.cdiv`, for numbers that are not negative."""
    return trunc_div(a + (b - 1), b)


def mma(a, b, total, swap=False):
    """`ct.mma`, which leaves the tensor cores idle for a result of 16 by 16. `swap` transposes it all."""
    if total.shape == (16, 16) and a.dtype != ct.float32:
        pair = ct.mma(twice(a), twice(b), twice(total))
        total = ct.extract(pair, (0, 0, 0), (1, 16, 16)).reshape((16, 16))
    elif swap:
        total = ct.mma(b.transpose(), a.transpose(), total.transpose()).transpose()
    else:
        total = ct.mma(a, b, total)
    return total


def twice(matrix):
    return ct.broadcast_to(matrix, (2, *matrix.shape))


def from_scalars(vector):
    """The same indices. cuTile would lay out a tile of addresses as it loaded them, and then have to move it all."""
    size = ct.static_eval(max(vector.shape))
    if 1 < size <= 128:
        flat, lanes = vector.reshape((size,)), ct.arange(size, dtype=ct.int32)
        items = tuple(ct.extract(flat, (lane,), (1,)).item() for lane in ct.static_iter(range(size)))
        for bit in ct.static_iter(range(size.bit_length() - 1)):
            is_odd = (lanes >> bit) & 1 == 1
            items = tuple(ct.where(is_odd, items[i + 1], items[i]) for i in ct.static_iter(range(0, len(items), 2)))
        vector = items[0].reshape(vector.shape)
    return vector
