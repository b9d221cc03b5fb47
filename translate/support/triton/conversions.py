"""Device helpers that convert between dtypes, and between a tile and its bytes."""

import triton
import triton.language as tl

from translate.support.triton.arithmetic import ptx, widen
from translate.support.triton.device import has_ptx, is_interpreted, is_nan


@triton.jit
def round_tf32(x):
    """Rounds float32 to the nearest tfloat32, ties to even."""
    bits = x.to(tl.int32, bitcast=True)
    return tl.where(x <= float("inf"), ((bits + 0xFFF + ((bits >> 13) & 1)) & -0x2000).to(x.dtype, bitcast=True), x)


@triton.jit
def convert(x, dtype: tl.constexpr):
    """x.to(dtype), which fails between float8 and most dtypes, and makes a finite bfloat16 of its infinity."""
    if isinstance(x, tl.tensor) and needs_float32(x.dtype, dtype):
        x = x.to(tl.float32)
    return tl.cast(x, dtype)


@triton.constexpr_function
def needs_float32(source, target):
    pair = (source, target)
    is_direct = source == target or tl.float16 in pair or (tl.bfloat16 in pair and source != tl.float8e5)
    return (source.is_fp8() or target.is_fp8()) and not is_direct


@triton.jit
def to_float8(x, dtype: tl.constexpr):
    """The nearest finite float8, ties to even. Triton's interpreter rounds wrongly, so there it is put together."""
    if is_interpreted():
        single = tl.cast(x, tl.float32)
        size = tl.minimum(tl.abs(single), 448.0 if dtype == tl.float8e4nv else 57344.0)
        exponent = tl.maximum((size.to(tl.int32, bitcast=True) >> 23) - 127, 1 - dtype.exponent_bias)
        large = (exponent + 150 - dtype.fp_mantissa_width) << 23  # a float whose last digit is worth the result's
        steps = (size + large.to(tl.float32, bitcast=True)).to(tl.int32, bitcast=True) - large
        bits = tl.where(is_nan(single), 127, ((exponent + dtype.exponent_bias - 1) << dtype.fp_mantissa_width) + steps)
        sign = (single.to(tl.int32, bitcast=True) >> 24) & 128
        result = (bits | sign).to(tl.uint8).to(dtype, bitcast=True)
    else:
        result = convert(x, dtype)
    return result


@triton.jit
def cast_to_zero(x, dtype: tl.constexpr):
    """Converts a float, and steps back where that rounded away from zero."""
    near = x.to(dtype)
    bits = near.to(tl.core.get_int_dtype(dtype.primitive_bitwidth, False), bitcast=True)
    return tl.where(tl.abs(widen(near)) > tl.abs(widen(x)), (bits - 1).to(dtype, bitcast=True), near)


@triton.jit
def round_bfloat16(x):
    """Rounds float32 to the nearest bfloat16. The instruction for a pair leaves that in float32's upper half."""
    if has_ptx() and tl.target_info.cuda_capability_geq(8):
        y = ptx("cvt.rn.bf16x2", x, 0.0)
    else:
        y = x.to(tl.bfloat16).to(tl.float32)
    return y


@triton.jit
def pack_bytes(x):
    bits = x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)
    shifts = 8 * tl.arange(0, x.dtype.primitive_bitwidth // 8).to(bits.dtype)
    return tl.ravel((bits[:, None] >> shifts).to(tl.uint8))


@triton.jit
def unpack_bytes(x, dtype: tl.constexpr):
    size: tl.constexpr = dtype.primitive_bitwidth // 8
    parts = x.reshape(x.shape[0] // size, size).to(tl.core.get_int_dtype(8 * size, False))
    return tl.sum(parts << 8 * tl.arange(0, size).to(parts.dtype), 1, dtype=parts.dtype).to(dtype, bitcast=True)
