"""Device helpers for 4-bit floats, block scales and directed rounding. A narrow float is a uint8 that has its bits."""

import tilelang.language as T
import torch

from translate.support.tilelang.device import bitcast, dtype_of, flushed, is_nan, unsigned, widened


def from_e2m1(code):
    """A 4-bit float as float32. Its bits go to the foot of that one's exponent, whose bias is larger by 126."""
    bits = T.cast(code, T.uint32)
    return bitcast((bits & 7) << 22 | (bits & 8) << 28, T.float32) * 2.0**126


@T.macro
def to_e2m1(x):
    """The nearest 4-bit float, ties to even. What is too large gives 6 or -6, and NaN gives 6."""
    value = T.cast(x, T.float32)
    size = T.min(T.abs(value), 6.0)
    exponent = T.max(bitcast(size, T.int32) >> 23, 127)
    large = (exponent + 22) << 23  # a float whose last digit is worth the result's
    steps = bitcast(size + bitcast(large, T.float32), T.int32) - large
    sign = T.if_then_else(is_nan(value), 0, (bitcast(value, T.int32) >> 28) & 8)
    return T.cast((2 * (exponent - 127) + steps) | sign, T.uint8)


def from_e8m0(code):
    """2 ** (code - 127) as float32, and NaN for 255."""
    exponent = T.cast(code, T.int32)
    is_special = T.Or(exponent == 0, exponent == 255)
    return bitcast(exponent << 23 | T.if_then_else(is_special, 1 << 22, 0), T.float32)


def to_e8m0(x, rounding):
    """A power of two near the size of x, from 2**-127 to 2**127. NaN stays NaN."""
    bits = bitcast(T.cast(x, T.float32), T.int32) & 0x7FFFFFFF
    step = {"up": 0x7FFFFF, "nearest": 0x400000}.get(rounding, 0)
    code = (T.min(bits, 0x7F000000) + T.if_then_else(bits < 0x800000, step // 2, step)) >> 23
    return T.cast(T.if_then_else(bits > 0x7F800000, 255, code), T.uint8)


def cast_directed(x, dtype, rounding):
    """Converts a float to the nearest, and takes the neighbour where the rounding is rtz, up, down or away."""
    wide = T.cast(x, widened(dtype_of(x)))
    near = T.cast(wide, dtype)
    bits = bitcast(near, unsigned(dtype))
    inner = bitcast(bits - T.cast(1, unsigned(dtype)), dtype)
    outer = bitcast(bits + T.cast(1, unsigned(dtype)), dtype)
    size = T.abs(wide)
    near_size = T.abs(T.cast(near, wide.dtype))
    if rounding == "away":
        return T.if_then_else(size - near_size == T.abs(T.cast(outer, wide.dtype)) - size, outer, near)
    inwards = T.if_then_else(near_size > size, inner, near)
    if rounding == "rtz":
        return inwards
    outwards = T.if_then_else(near_size < size, outer, near)
    return T.if_then_else(wide > 0 if rounding == "up" else wide < 0, outwards, inwards)


def to_tf32(x, rounding):
    """float32 without its last 13 bits, rounded towards zero (rtz), or to nearest with ties away from it."""
    bits = bitcast(x, T.uint32) + (0 if rounding == "rtz" else 0x1000)
    return T.if_then_else(is_nan(x), x, bitcast(bits >> 13 << 13, T.float32))


def directed(name, rounding, *operands, flush=False):
    """add, sub, mul, div or sqrt, rounded towards zero (rtz), up or down."""
    assert not torch.version.hip, "TileLang's arithmetic rounds in a direction only on an NVIDIA GPU"
    dtype = dtype_of(operands[0])
    function = {"add": T.ieee_add, "sub": T.ieee_sub, "mul": T.ieee_mul, "div": T.ieee_fdiv, "sqrt": T.ieee_fsqrt}[name]
    operands = [T.cast(each, widened(dtype)) for each in operands]
    result = function(
        *(map(flushed, operands) if flush else operands), {"rtz": "rz", "up": "ru", "down": "rd"}[rounding]
    )
    result = flushed(result) if flush else result
    return result if dtype.bits >= 32 else cast_directed(result, dtype, rounding)
