"""Device helpers for 4-bit floats and block scales, on any card. A narrow float is a uint8 that has its bits."""

import cuda.tile as ct


def from_e2m1(code):
    """A 4-bit float as float32. Its bits go to the foot of that one's exponent, whose bias is larger by 126."""
    bits = code.astype(ct.uint32)
    return ct.bitcast((bits & 7) << 22 | (bits & 8) << 28, ct.float32) * 2.0**126


def to_e2m1(x):
    """The nearest 4-bit float, ties to even. What is too large gives 6 or -6, and NaN gives 6."""
    size = ct.minimum(abs(x), 6.0)
    exponent = ct.maximum(ct.bitcast(size, ct.int32) >> 23, 127)
    large = (exponent + 22) << 23  # a float whose last digit is worth the result's
    steps = ct.bitcast(size + ct.bitcast(large, ct.float32), ct.int32) - large
    sign = ct.where(ct.isnan(x), 0, (ct.bitcast(x, ct.int32) >> 28) & 8)
    return ((2 * (exponent - 127) + steps) | sign).astype(ct.uint8)


def from_e8m0(code):
    """2 ** (code - 127) as float32, and NaN for 255."""
    exponent = code.astype(ct.int32)
    is_special = (exponent == 0) | (exponent == 255)
    return ct.bitcast(exponent << 23 | ct.where(is_special, 1 << 22, 0), ct.float32)


def to_e8m0(x, rounding):
    """A power of two near the size of x, from 2**-127 to 2**127. NaN stays NaN."""
    bits = ct.bitcast(x, ct.int32) & 0x7FFFFFFF
    step = 0x7FFFFF if rounding == "up" else 0x400000 if rounding == "nearest" else 0
    code = (ct.minimum(bits, 0x7F000000) + ct.where(bits < 0x800000, step // 2, step)) >> 23
    return ct.where(ct.isnan(x), 255, code).astype(ct.uint8)
