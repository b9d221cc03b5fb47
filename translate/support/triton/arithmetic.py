"""Device helpers for arithmetic that Triton lacks, or takes on fewer dtypes."""

import triton
import triton.language as tl

from translate.support.triton.device import float_of, has_ptx
from translate.support.triton.libdevice import libdevice


@triton.jit
def negated(x):
    """Triton's -x is 0 - x, which makes no -0.0 of 0.0."""
    return x * -1 if x.dtype.is_floating() else 0 - x


@triton.jit
def widen(x):
    """As float32, unless it is float64. Triton's math functions take no other dtype."""
    return x if x.dtype == tl.float64 else x.to(tl.float32)


@triton.jit
def exp(x):
    """In x's own dtype, which tl.exp takes only if it has 32 bits or more."""
    return tl.exp(widen(x)).to(float_of(x.dtype))


@triton.jit
def exp2(x):
    """In x's own dtype, which tl.exp2 takes only if it has 32 bits or more."""
    return tl.exp2(widen(x)).to(float_of(x.dtype))


@triton.jit
def log(x):
    """In x's own dtype, which tl.log takes only if it has 32 bits or more."""
    return tl.log(widen(x)).to(float_of(x.dtype))


@triton.jit
def log2(x):
    """In x's own dtype, which tl.log2 takes only if it has 32 bits or more."""
    return tl.log2(widen(x)).to(float_of(x.dtype))


@triton.jit
def sqrt(x):
    """In x's own dtype, which tl.sqrt takes only if it has 32 bits or more."""
    return tl.sqrt(widen(x)).to(float_of(x.dtype))


@triton.jit
def rsqrt(x):
    """In x's own dtype, which tl.rsqrt takes only if it has 32 bits or more."""
    return tl.rsqrt(widen(x)).to(float_of(x.dtype))


@triton.jit
def tanh(x):
    """In x's own dtype, which libdevice.tanh takes only if it has 32 bits or more."""
    return libdevice.tanh(widen(x)).to(float_of(x.dtype))


@triton.jit
def opaque(a):
    """The same numbers, hidden from Triton's optimiser, which is wrong about a run that is negative or wraps."""
    if isinstance(a, tl.tensor) and a.dtype.is_int():
        a = tl.where(a < 0, a, tl.abs(a))
    return a


@triton.jit
def trunc_div(a, b):
    return opaque(a) // b


@triton.jit
def trunc_mod(a, b):
    return opaque(a) % b


@triton.constexpr_function
def shift_for(a, b):
    """The power of two that b is, if it is a constant that a signed tile can be shifted by. Otherwise 0."""
    is_power = isinstance(b, int) and b > 0 and b.bit_count() == 1
    fits = is_power and isinstance(a, tl.tensor) and a.dtype.is_int_signed() and b < 2 ** (a.dtype.int_bitwidth - 1)
    return b.bit_length() - 1 if fits else 0


@triton.jit
def floor_div(a, b):
    """Rounds down, where // rounds towards zero."""
    a = opaque(a)
    if shift_for(a, b) > 0:
        return a >> shift_for(a, b)
    else:
        rest = a % b
        return a // b - ((rest != 0) & ((rest < 0) != (b < 0)))


@triton.jit
def floor_mod(a, b):
    """Takes the sign of the divisor, where % takes that of the dividend."""
    if shift_for(a, b) > 0:
        return a & (b - 1)
    else:
        rest = opaque(a) % b
        return tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@triton.jit
def ceil_div(a, b):
    """Rounds up for either sign and never overflows, unlike tl.cdiv."""
    a = opaque(a)
    rest = a % b
    return a // b + ((rest != 0) & ((rest < 0) == (b < 0)))


@triton.jit
def integer_abs(x):
    """The least integer stays negative, which the assembler rules out for a plain tl.abs."""
    return tl.abs(x + (x < 0)) + (x < 0)


@triton.jit
def div_exact(a, b):
    return a / b if a.dtype == tl.float64 else tl.div_rn(a, b)


@triton.jit
def divide(a, b, final_dtype: tl.constexpr):
    """a / b, correctly rounded if it ends up as an integer: there a last bit can become a whole unit."""
    quotient = a / b
    if final_dtype.is_int() and quotient.dtype == tl.float32:
        quotient = tl.div_rn(tl.cast(a, tl.float32), tl.cast(b, tl.float32))
    return quotient


@triton.jit
def sqrt_exact(x):
    return tl.sqrt(x) if x.dtype == tl.float64 else tl.sqrt_rn(x)


@triton.jit
def python_div(a, b):
    """Python's //, for integers and floats."""
    dtype: tl.constexpr = (a + b).dtype
    if dtype.is_floating():
        quotient = div_exact(widen(tl.full((), 1, dtype) * a), widen(tl.full((), 1, dtype) * b)).to(dtype)
        result = tl.floor(widen(quotient)).to(dtype)
    else:
        result = floor_div(a, b)
    return result


@triton.jit
def python_mod(a, b):
    """Python's %, for integers and floats."""
    dtype: tl.constexpr = (a + b).dtype
    if dtype.is_floating():
        r = libdevice.fmod(widen(tl.full((), 1, dtype) * a), widen(tl.full((), 1, dtype) * b)).to(dtype)
        zero = tl.where(b < 0, negated(tl.abs(r)), tl.abs(r))
        result = tl.where(r == 0, zero, tl.where((r < 0) != (b < 0), r + b, r))
    else:
        result = floor_mod(a, b)
    return result


@triton.jit
def flushed(x):
    """As float32, with zero for what is subnormal."""
    single = tl.cast(x, tl.float32)
    return tl.where(tl.abs(single) < 2.0**-126, single * 0.0, single)


@triton.jit
def ptx(instruction: tl.constexpr, a, b=None):
    """One of NVIDIA's instructions on float32. Those with .ftz flush subnormal operands and results to zero."""
    if b is None:
        operands = [tl.cast(a, tl.float32)]
        result = tl.inline_asm_elementwise(instruction + ".f32 $0, $1;", "=f,f", operands, tl.float32, True, 1)
    else:
        operands = [tl.cast(a, tl.float32), tl.cast(b, tl.float32)]
        result = tl.inline_asm_elementwise(instruction + ".f32 $0, $1, $2;", "=f,f,f", operands, tl.float32, True, 1)
    return result


@triton.jit
def add_ftz(a, b):
    return ptx("add.ftz", a, b) if has_ptx() else flushed(flushed(a) + flushed(b))


@triton.jit
def sub_ftz(a, b):
    return ptx("sub.ftz", a, b) if has_ptx() else flushed(flushed(a) - flushed(b))


@triton.jit
def mul_ftz(a, b):
    return ptx("mul.ftz", a, b) if has_ptx() else flushed(flushed(a) * flushed(b))


@triton.jit
def div_ftz(a, b, rounding: tl.constexpr):
    return ptx("div." + rounding + ".ftz", a, b) if has_ptx() else flushed(flushed(a) / flushed(b))


@triton.jit
def exp2_ftz(x):
    return ptx("ex2.approx.ftz", x) if has_ptx() else flushed(tl.exp2(flushed(x)))


@triton.jit
def sqrt_ftz(x, rounding: tl.constexpr):
    return ptx("sqrt." + rounding + ".ftz", x) if has_ptx() else tl.sqrt(flushed(x))


@triton.jit
def rsqrt_ftz(x):
    return ptx("rsqrt.approx.ftz", x) if has_ptx() else tl.rsqrt(flushed(x))


@triton.jit
def fast_tanh(x):
    """NVIDIA's hardware has its own, good to 11 bits."""
    if x.dtype == tl.float32 and has_ptx():
        y = ptx("tanh.approx", x)
    else:
        y = libdevice.tanh(x)
    return y
