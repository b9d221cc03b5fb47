"""Device helpers for Triton's dtypes and constants.

No device helper has a lambda or a comprehension: Triton takes their variables for the user's globals of the same name.
"""

import ctypes
import math

import triton
import triton.language as tl


@triton.constexpr_function
def promote(a, b, widens=False):
    """The dtype that two operands share: the higher kind wins, then the wider. b may be a plain number."""
    if widens and tl.bfloat16 in (a, b) and a.is_int() != b.is_int():  # Triton's own rule
        return tl.float32
    if not isinstance(b, tl.dtype):
        b = tl.float32 if isinstance(b, float) else tl.int1 if isinstance(b, bool) else tl.int32
        return a if a.kind().value >= b.kind().value else b
    return a if rank_of(a) >= rank_of(b) else b


@triton.constexpr_function
def rank_of(dtype):
    """Between two dtypes of one kind and width, the unsigned one wins, or float16."""
    return dtype.kind().value, dtype.primitive_bitwidth, dtype.is_int_unsigned() or dtype.is_fp16()


@triton.constexpr_function
def float_of(dtype):
    return dtype if dtype.is_floating() else tl.float32


@triton.constexpr_function
def at_least_int(dtype):
    return tl.int32 if dtype == tl.int1 else dtype


@triton.constexpr_function
def on_constants(name, *values):
    """A math function of compile-time numbers."""
    return values[0] ** -0.5 if name == "rsqrt" else getattr(math, name)(*values)


@triton.constexpr_function
def as_float32(number):
    """The source rounds a float constant to float32, even in float64 code."""
    return ctypes.c_float(number).value if isinstance(number, float) else number


@triton.constexpr_function
def log2_of(size):
    return (size - 1).bit_length()


@triton.constexpr_function
def has_ptx():
    return not triton.knobs.runtime.interpret and tl.target_info.is_cuda()


@triton.constexpr_function
def is_negative_zero(number):
    return repr(number) == "-0.0"


@triton.jit
def constant(number: tl.constexpr, dtype: tl.constexpr):
    """tl.full drops the sign of -0.0 and all but six decimals of a bfloat16, and makes no integer of a float."""
    if is_negative_zero(number):
        value = tl.full((), 0x80000000, tl.uint32).to(tl.float32, bitcast=True).to(dtype)
    elif dtype == tl.bfloat16 or dtype.is_fp8() or (dtype.is_int() and isinstance(number, float)):
        value = tl.full((), number, tl.float32).to(dtype)
    else:
        value = tl.full((), number, dtype)
    return value


@triton.jit
def operand_for(number: tl.constexpr, x):
    """The number, in the dtype that it takes as an operand beside x."""
    return constant(number, promote(x.dtype, number))


@triton.constexpr_function
def is_interpreted():
    return triton.knobs.runtime.interpret


@triton.jit
def device_assert(condition, message: tl.constexpr = ""):
    """Triton's interpreter skips tl.device_assert."""
    if is_interpreted():
        assert tl.min(tl.cast(condition, tl.int32) + tl.zeros((1,), tl.int32)), message
    else:
        tl.device_assert(condition, message)


@triton.jit
def is_nan(x):
    return ~(x == x)  # noqa: PLR0124
