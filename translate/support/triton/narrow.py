"""Device helpers for 4-bit floats, block scales and directed rounding. A narrow float is a uint8 that has its bits."""

import triton
import triton.language as tl

from translate.support.triton.arithmetic import div_exact, flushed, ptx, widen
from translate.support.triton.device import has_ptx, is_interpreted, is_nan
from translate.support.triton.tiles import dot


@triton.jit
def from_e2m1(code):
    """A 4-bit float as float32. Its bits go to the foot of that one's exponent, whose bias is larger by 126."""
    bits = code.to(tl.uint32)
    return ((bits & 7) << 22 | (bits & 8) << 28).to(tl.float32, bitcast=True) * 2.0**126


@triton.jit
def to_e2m1(x):
    """The nearest 4-bit float, ties to even. What is too large gives 6 or -6, and NaN gives 6."""
    if has_ptx() and tl.target_info.cuda_capability_geq(10):
        text: tl.constexpr = "{.reg .b8 pair; cvt.rn.satfinite.e2m1x2.f32 pair, $1, $2; cvt.u32.u8 $0, pair;}"
        code = tl.inline_asm_elementwise(text, "=r,f,f", [tl.full((), 0, tl.float32), x], tl.int32, True, 1)
    else:
        size = tl.where(tl.abs(x) < 6, tl.abs(x), 6.0)
        exponent = tl.maximum(size.to(tl.int32, bitcast=True) >> 23, 127)
        large = (exponent + 22) << 23  # a float whose last digit is worth the result's
        steps = (size + large.to(tl.float32, bitcast=True)).to(tl.int32, bitcast=True) - large
        sign = tl.where(is_nan(x), 0, (x.to(tl.int32, bitcast=True) >> 28) & 8)
        code = (2 * (exponent - 127) + steps) | sign
    return code.to(tl.uint8)


@triton.jit
def from_e8m0(code):
    """2 ** (code - 127) as float32, and NaN for 255."""
    exponent = code.to(tl.int32)
    is_special = (exponent == 0) | (exponent == 255)
    return (exponent << 23 | tl.where(is_special, 1 << 22, 0)).to(tl.float32, bitcast=True)


@triton.jit
def to_e8m0(x, rounding: tl.constexpr):
    """A power of two near the size of x, from 2**-127 to 2**127. NaN stays NaN."""
    bits = x.to(tl.int32, bitcast=True) & 0x7FFFFFFF
    step: tl.constexpr = 0x7FFFFF if rounding == "up" else 0x400000 if rounding == "nearest" else 0
    code = (tl.minimum(bits, 0x7F000000) + tl.where(bits < 0x800000, step // 2, step)) >> 23
    return tl.where(is_nan(x), 255, code).to(tl.uint8)


@triton.jit
def pack_nibbles(x):
    """Two neighbours along the last axis to a byte, the first in its low half."""
    low, high = tl.split(x.to(tl.uint8).reshape(x.shape[:-1] + (x.shape[-1] // 2, 2)))
    return low & 15 | high << 4


@triton.jit
def unpack_nibbles(pairs):
    return tl.join(pairs & 15, pairs >> 4).reshape(pairs.shape[:-1] + (2 * pairs.shape[-1],))


@triton.jit
def scaled(x, scales, axis: tl.constexpr):
    """Each run of values along the axis, -1 or -2, times its scale. bfloat16 has room for a product's 6 bits."""
    values = from_e2m1(x) if x.dtype == tl.uint8 else x.to(tl.float32)
    factors = from_e8m0(scales) if scales.dtype == tl.uint8 else scales.to(tl.float32)
    run: tl.constexpr = x.shape[axis] // scales.shape[axis]
    if axis == -1:
        factors = tl.expand_dims(factors, -1).broadcast_to(scales.shape + (run,))
    else:
        factors = tl.expand_dims(factors, -2).broadcast_to(scales.shape[:-1] + (run,) + scales.shape[-1:])
    products = values * factors.reshape(x.shape)
    return products if is_interpreted() else products.to(tl.bfloat16)  # the interpreter cannot multiply bfloat16


@triton.constexpr_function
def format_of(dtype):
    return {tl.uint8: "e2m1", tl.float8e4nv: "e4m3", tl.float8e5: "e5m2"}.get(dtype)


@triton.constexpr_function
def has_scaled_product(dtype, scales, run, shape, warps):
    """Whether tl.dot_scaled is the card's own instruction. Elsewhere it is not exact, or does not compile."""
    rows, columns = shape
    is_mx = scales == tl.uint8 and run == 32
    is_nvfp4 = scales == tl.float8e4nv and run == 16 and dtype == tl.uint8
    if is_interpreted() or not format_of(dtype) or min(rows, columns) < 32:
        return False
    if not has_ptx():
        return is_mx and tl.target_info.is_hip_cdna4()
    if tl.target_info.cuda_capability_geq(12, 1):  # Triton knows the instruction only for sm_120
        return False
    is_mended = triton.__version__[:4] != "3.6."  # 3.6 fails on some of sm_100's products
    fits = tl.target_info.cuda_capability_geq(12) or (is_mended and rows >= 128 and warps in (4, 8))
    return (is_mx or is_nvfp4) and tl.target_info.cuda_capability_geq(10) and fits


@triton.jit
def dot_scaled(a, a_scales, b, b_scales, acc):
    """acc + a @ b, where each run of an operand along the inner axis has a scale."""
    run: tl.constexpr = a.shape[-1] // a_scales.shape[-1]
    warps: tl.constexpr = tl.extra.cuda.num_warps() if has_ptx() else 0
    is_alike: tl.constexpr = a.dtype == b.dtype and a_scales.dtype == b_scales.dtype
    is_plain: tl.constexpr = len(a.shape) == 2 and a.shape[-1] >= 64 and a_scales.shape[-1] == b_scales.shape[-2]
    if is_alike and is_plain and has_scaled_product(a.dtype, a_scales.dtype, run, acc.shape, warps):
        if a.dtype == tl.uint8:
            a = pack_nibbles(a)
            b = tl.trans(pack_nibbles(tl.trans(b)))
        acc = tl.dot_scaled(a, a_scales, format_of(a.dtype), b, tl.trans(b_scales), format_of(b.dtype), acc)
    else:
        acc = dot(scaled(a, a_scales, -1), scaled(b, b_scales, -2), acc)
    return acc


@triton.jit
def cast_directed(x, dtype: tl.constexpr, rounding: tl.constexpr):
    """Converts a float to the nearest, and takes the neighbour where the rounding is rtz, up, down or away."""
    near = x.to(dtype)
    bits = near.to(tl.core.get_int_dtype(dtype.primitive_bitwidth, False), bitcast=True)
    inner = (bits - 1).to(dtype, bitcast=True)
    outer = (bits + 1).to(dtype, bitcast=True)
    size = tl.abs(widen(x))
    near_size = tl.abs(widen(near))
    if rounding == "away":
        result = tl.where(size - near_size == tl.abs(widen(outer)) - size, outer, near)
    else:
        goes_out = widen(x) > 0 if rounding == "up" else widen(x) < 0 if rounding == "down" else size < 0
        result = tl.where(goes_out, tl.where(near_size < size, outer, near), tl.where(near_size > size, inner, near))
    return result


@triton.jit
def to_tf32(x, rounding: tl.constexpr):
    """float32 without its last 13 bits, rounded towards zero (rtz), or to nearest with ties away from it."""
    bits = x.to(tl.int32, bitcast=True) + (0 if rounding == "rtz" else 0x1000)
    return tl.where(is_nan(x), x, (bits & -0x2000).to(tl.float32, bitcast=True))


@triton.constexpr_function
def ptx_name(name, rounding, flush):
    return name + {"rtz": ".rz", "up": ".rp", "down": ".rm"}[rounding] + (".ftz" if flush else "")


@triton.jit
def directed(name: tl.constexpr, rounding: tl.constexpr, a, b=None, flush: tl.constexpr = False):
    """add, sub, mul, div or sqrt, rounded towards zero (rtz), up or down."""
    if a.dtype == tl.float64:
        tl.static_assert(has_ptx(), "float64 arithmetic rounds in a direction only on an NVIDIA GPU")
        text: tl.constexpr = ptx_name(name, rounding, False) + (".f64 $0, $1;" if b is None else ".f64 $0, $1, $2;")
        if b is None:
            result = tl.inline_asm_elementwise(text, "=d,d", [a], tl.float64, True, 1)
        else:
            result = tl.inline_asm_elementwise(text, "=d,d,d", [a, b], tl.float64, True, 1)
    else:
        if has_ptx():
            result = ptx(ptx_name(name, rounding, flush), a, b)
        else:
            first = flushed(a) if flush else a
            second = a if b is None else flushed(b) if flush else b
            result = in_float64(name, rounding, first.to(tl.float64), second.to(tl.float64))
            result = cast_directed(result, tl.float32, rounding)
            result = flushed(result) if flush else result
        if a.dtype != tl.float32:
            result = cast_directed(result, a.dtype, rounding)
    return result


@triton.jit
def in_float64(name: tl.constexpr, rounding: tl.constexpr, a, b):
    """The result for two float32, near enough to round in any direction as the exact one does."""
    if name == "mul":
        result = a * b
    elif name == "div":
        result = div_exact(a, b)
    elif name == "sqrt":
        result = tl.sqrt(a)
    else:
        b = b * -1 if name == "sub" else b
        least = tl.maximum(tl.abs(a), tl.abs(b)) * 2.0**-40  # a smaller term would be lost, and only its sign counts
        a = tl.where((tl.abs(a) < least) & (a != 0) & (least < 2.0**100), tl.where(a < 0, -least, least), a)
        b = tl.where((tl.abs(b) < least) & (b != 0) & (least < 2.0**100), tl.where(b < 0, -least, least), b)
        result = (a * -1 - b) * -1 if rounding == "down" else a + b  # rounded down, x - x is -0.0
    return result
