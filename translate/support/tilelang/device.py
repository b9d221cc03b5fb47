"""Device helpers for TileLang."""

import ctypes
import functools
import itertools
import math
import operator

import tilelang
import tilelang.language as T
import torch


def dtype_of(value):
    """TileLang turns a scalar that it can work out into a plain number."""
    return {float: T.float32, bool: T.bool, int: T.int32}.get(type(value)) or value.dtype


def kind_of(dtype):
    return 2 if "float" in str(dtype) else 1 if "int" in str(dtype) else 0


def promote(a, b, widens=False):
    """The dtype that two operands share: the higher kind wins, then the wider. b may be a plain number."""
    if widens and T.bfloat16 in (a, b) and kind_of(a) != kind_of(b):  # Triton's rule for bfloat16 and an integer
        return T.float32
    if isinstance(b, int | float):
        return a if kind_of(a) >= kind_of(dtype_of(b)) else dtype_of(b)
    return max(a, b, key=lambda dtype: (kind_of(dtype), dtype.bits, str(dtype).startswith(("uint", "float16"))))


def widened(dtype):
    """Sums and math functions work in 32 bits or more."""
    return dtype if dtype.bits >= 32 else T.float32 if kind_of(dtype) == 2 else T.int32


def unsigned(dtype):
    return T.dtype(f"uint{dtype.bits}")


def constant(number, dtype):
    """A plain number in a dtype that may have no room for it: floats overflow to infinity, and integers wrap."""
    if kind_of(dtype) == 1:
        least = 0 if "uint" in str(dtype) else -(2 ** (dtype.bits - 1))
        return dtype((int(number if math.isfinite(number) else 0) - least) % 2**dtype.bits + least)
    return T.cast(torch.tensor(number, dtype=torch.float64, device="cpu").to(dtype.as_torch()).item(), dtype)


def saturated(number, dtype):
    """In float8, a number that is too large becomes the largest that there is."""
    largest = {"float8_e4m3fn": 448, "float8_e5m2": 57344}.get(str(dtype), math.inf)
    return math.copysign(largest, number) if abs(number) > largest else number


def as_float32(number):
    """The source rounds a float constant to float32, even in float64 code."""
    return ctypes.c_float(number).value if isinstance(number, float) else number


def on_constants(name, *values):
    """A math function of compile-time numbers."""
    return values[0] ** -0.5 if name == "rsqrt" else getattr(math, name)(*values)


def wrap(x):
    """x, where integers wrap around. TileLang and nvcc would take them never to overflow."""
    dtype = dtype_of(x)
    if kind_of(dtype) != 1:
        return x
    if isinstance(x, int | T.IntImm):
        return constant(int(x), dtype)
    result = c_cast(as_bits(x, dtype), dtype)
    alignment = dtype(known_factor(x, 2 ** (dtype.bits // 2)))
    return result // alignment * alignment  # the same number, in a form that TileLang can vectorize


def known_factor(x, most):
    """The largest factor of `most` that is known to divide an integer."""
    analyzer = tilelang.tvm.arith.Analyzer()
    seen = set()

    def learn(value):
        for name in tilelang.tvm.tirx.analysis.undefined_vars(value):
            if name not in seen and kind_of(name.dtype) == 1 and T.has_let_value(name):
                seen.add(name)
                learn(T.get_let_value(name))
                analyzer.bind(name, T.get_let_value(name))

    learn(x)
    pattern = analyzer.modular_set(x)
    return math.gcd(pattern.coeff, pattern.base, most)


def as_bits(x, dtype):
    """Works out sums and products again in unsigned integers, which may overflow. `dtype` is the result's."""
    if isinstance(x, T.Add):
        return as_bits(x.a, dtype) + as_bits(x.b, dtype)
    if isinstance(x, T.Sub):
        return as_bits(x.a, dtype) - as_bits(x.b, dtype)
    if isinstance(x, T.Mul):
        return as_bits(x.a, dtype) * as_bits(x.b, dtype)
    if isinstance(x, T.Cast) and kind_of(x.value.dtype) == 1 and x.dtype.bits >= dtype.bits:
        return as_bits(x.value, dtype)  # the cast changes none of the result's bits
    return c_cast(x, unsigned(widened(dtype)))


def c_cast(x, dtype):
    """Converts between integers in C. TileLang takes the value in a T.cast to fit its dtype."""
    return T.call_pure_extern(dtype, f"{dtype}_t", x)


def integer_abs(x):
    """The least integer stays negative, which the assembler rules out for a plain abs."""
    is_negative = T.if_then_else(x < 0, dtype_of(x)(1), dtype_of(x)(0))
    return wrap(T.abs(x + is_negative) + is_negative)


@functools.cache
def bitcast_numbers():
    return itertools.count()


def bitcast(x, dtype):
    """TileLang reuses the value of an earlier T.reinterpret with the same text, so a comment tells each apart."""
    number = next(bitcast_numbers())
    return T.reinterpret(T.call_pure_extern(dtype_of(x), f"/* {number} */", x), dtype)


def ceil_div(a, b):
    """Rounds up for either sign, which T.ceildiv does not."""
    return a // b + (a % b != 0)


def python_div(a, b):
    """Python's //, for integers and floats."""
    a = T.cast(a, dtype_of(a)) if isinstance(a, int | float) else a
    return T.cast(T.floor(T.cast(a / b, widened(a.dtype))), a.dtype) if kind_of(a.dtype) == 2 else a // b


def python_mod(a, b):
    """Python's %, for integers and floats."""
    a = T.cast(a, dtype_of(a)) if isinstance(a, int | float) else a
    if kind_of(a.dtype) < 2:
        return a % b
    r = T.cast(T.fmod(T.cast(a, widened(a.dtype)), T.cast(b, widened(a.dtype))), a.dtype)
    zero = T.if_then_else(b < 0, -T.abs(r), T.abs(r))
    return T.if_then_else(r == 0, zero, T.if_then_else((r < 0) != (b < 0), r + b, r))


def is_nan(x):
    return T.isnan(T.cast(x, T.float64 if getattr(x, "dtype", None) == T.float64 else T.float32))


def max_with_nan(a, b):
    return T.if_then_else(is_nan(a), a, T.if_then_else(is_nan(b), b, T.max(a, b)))


def min_with_nan(a, b):
    return T.if_then_else(is_nan(a), a, T.if_then_else(is_nan(b), b, T.min(a, b)))


def round_away(x):
    return T.round(x, "ties-away-from-zero")


def flushed(x):
    """Zero for what is subnormal in float32."""
    return T.if_then_else(T.abs(x) < 2.0**-126, T.copysign(T.float32(0), x), x)


def flushing(instruction, function, *operands):
    """A float32 function that flushes subnormal operands and results to zero, as one instruction of NVIDIA's."""
    operands = [T.cast(operand, T.float32) for operand in operands]
    if torch.version.hip:
        return flushed(function(*map(flushed, operands)))
    return in_ptx(f"{instruction}.ftz", *operands)


def in_ptx(instruction, *operands):
    """One instruction on float32."""
    if len(operands) == 1:
        code = '[](float a) { asm("OP.f32 %0, %0;" : "+f"(a)); return a; }'
    else:
        code = '[](float a, float b) { asm("OP.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }'
    return T.call_pure_extern(T.float32, code.replace("OP", instruction), *operands)


def add_ftz(a, b):
    return flushing("add", operator.add, a, b)


def sub_ftz(a, b):
    return flushing("sub", operator.sub, a, b)


def mul_ftz(a, b):
    return flushing("mul", operator.mul, a, b)


def div_ftz(a, b):
    return flushing("div.rn", operator.truediv, a, b)


def fast_div_ftz(a, b):
    return flushing("div.approx", operator.truediv, a, b)


def exp2_ftz(x):
    return flushing("ex2.approx", T.exp2, x)


def sqrt_ftz(x):
    return flushing("sqrt.rn", T.sqrt, x)


def rsqrt_ftz(x):
    return flushing("rsqrt.approx", T.rsqrt, x)


def negated(x):
    """TileLang's -x is x * -1, which no unsigned dtype has room for."""
    return -x if kind_of(dtype_of(x)) == 2 else T.cast(0, promote(dtype_of(x), 0)) - x


def subtract(a, b):
    """a - b. TileLang would cancel floats in `(x + b) - b`, and lose the rounding."""
    return a + -b if kind_of(dtype_of(b)) == 2 else a - b


def unproved(test):
    """A comparison of floats. TileLang would take its negation for the opposite one, which NaN makes wrong."""
    return test ^ False


def unfolded(number, dtype):
    """A constant. TileLang would fold arithmetic with a zero, whatever NaN or infinity it meets."""
    value = constant(number, dtype)
    if kind_of(dtype) != 2 or abs(number) >= 2**-24:  # which no float rounds to zero
        return value
    wide = T.cast(value, widened(dtype))
    return T.cast(T.copysign(wide, wide), dtype)


def nonzero(divisor):
    """A constant 0 becomes 1. TileLang rejects a division by it, even one that never runs."""
    return divisor + 1 if isinstance(divisor, int | T.IntImm) and int(divisor) == 0 else divisor


def fast_exp(x):
    return T.exp2(x * math.log2(math.e))


def convert(x, dtype):
    """T.cast, which would round an integer towards zero in bfloat16, and lacks some pairs of dtypes."""
    source = dtype_of(x)
    is_narrow_float = [kind_of(each) == 2 and each.bits < 32 for each in (source, dtype)]
    if source != dtype and any(is_narrow_float):
        x = T.cast(x, T.float32)
    return T.cast(x, dtype)


def cast_to_zero(x, dtype):
    """Converts a float to a narrower one, and steps back where that rounded away from zero."""
    near = T.cast(x, dtype)
    smaller = bitcast(bitcast(near, unsigned(dtype)) - T.cast(1, unsigned(dtype)), dtype)
    return T.if_then_else(T.abs(T.cast(near, x.dtype)) > T.abs(x), smaller, near)


def round_tf32(x):
    """Rounds float32 to the nearest tfloat32, ties to even."""
    bits = bitcast(x, T.uint32)
    return T.if_then_else(T.isnan(x), x, bitcast((bits + 0xFFF + ((bits >> 13) & 1)) >> 13 << 13, T.float32))


def tfloat32():
    """float32's bits, of which a product reads the first 19. AMD has no such dtype."""
    return T.float32 if torch.version.hip else T.tfloat32


def card_multiplies(dtype):
    """For AMD, T.gemm has no float64. Where wavefronts are 32 wide, it has only floats of 16 bits."""
    if not torch.version.hip or dtype in (T.float16, T.bfloat16):
        return True
    return dtype != T.float64 and torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size == 64


class Transposed:
    """An operand that `tile` holds with its axes swapped."""

    def __init__(self, tile):
        self.tile = tile


def gemm(a, b, c, threads, transpose_A=False, transpose_B=False, tf32=False, truncates=False):
    """c += a @ b. It is one T.gemm wherever that is exact, or may truncate, and can give each warp a part of c."""
    if isinstance(a, Transposed):
        a, transpose_A = a.tile, not transpose_A
    if isinstance(b, Transposed):
        b, transpose_B = b.tile, not transpose_B
    (rows, columns), depth = map(int, c.shape), int(a.shape[0 if transpose_A else 1])
    may_truncate = truncates and tf32 and a.dtype in (T.float32, tfloat32()) and card_multiplies(a.dtype)
    has_dtype = may_truncate or a.dtype in (T.float16, T.bfloat16)
    if has_dtype and min(rows, columns, depth) >= 16 and rows * columns >= 4 * threads:
        return T.gemm(a, b, c, transpose_A=transpose_A, transpose_B=transpose_B, policy=T.GemmWarpPolicy.FullRow)
    return any_gemm(a, b, c, threads, transpose_A, transpose_B, tf32)


def any_gemm(a, b, c, threads, transpose_A=False, transpose_B=False, tf32=False):
    """c += a @ b, for tiles of any size and dtype. float32 keeps all of its bits, unless `tf32`."""
    dtype = T.float16 if "float8" in str(a.dtype) else a.dtype  # the tensor cores round their sums of float8
    rounds = bool(tf32) and dtype == T.float32
    (rows, columns), depth = map(int, c.shape), int(a.shape[0 if transpose_A else 1])
    has_dtype = rounds or dtype in (T.float16, T.bfloat16, T.float64) or a.dtype == b.dtype == T.int8
    if has_dtype and card_multiplies(dtype):
        is_whole = min(rows, columns) >= 16 and rows * columns >= 4 * threads and kind_of(dtype) == kind_of(c.dtype)
        rows, depth = max(rows, 16), max(depth, 256 // dtype.bits, 8)
        multiply, columns = whole_gemm if is_whole else padded_gemm, max(columns, 16, 4 * threads // rows)
    else:
        multiply, dtype = scalar_gemm, widened(c.dtype)
    left = staged(a, (rows, depth), dtype, transpose_A, rounds)
    multiply(left, staged(b, (columns, depth), dtype, not transpose_B, rounds), c)


@T.macro
def staged(tile, shape, dtype, transposed, rounds):
    """A copy in shared memory, padded with zeros."""
    operand = T.alloc_shared(shape, dtype)
    if math.prod(shape) > math.prod(map(int, tile.shape)):
        T.clear(operand)
    for i, j in T.Parallel(*tile.shape):
        element = T.cast(T.cast(tile[i, j], widened(tile.dtype)), dtype)
        operand[(j, i) if transposed else (i, j)] = round_tf32(element) if rounds else element
    return operand


@T.macro
def whole_gemm(left, right, c):
    T.gemm(left, right, c, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)


@T.macro
def padded_gemm(left, right, c):
    sums = T.int32 if left.dtype == T.int8 else widened(c.dtype)  # c is rounded only once
    product = T.alloc_fragment((left.shape[0], right.shape[0]), sums)
    product_shared = T.alloc_shared(product.shape, product.dtype)
    T.gemm(left, right, product, transpose_B=True, clear_accum=True)
    T.copy(product, product_shared)
    for i, j in T.Parallel(*c.shape):
        c[i, j] = T.cast(c[i, j] + product_shared[i, j], c.dtype)


@T.macro
def scalar_gemm(left, right, c):
    product = T.alloc_fragment(c.shape, left.dtype)  # a large total would round every term
    T.clear(product)
    for k in T.serial(left.shape[1]):
        for i, j in T.Parallel(*c.shape):
            product[i, j] += left[i, k] * right[j, k]
    for i, j in T.Parallel(*c.shape):
        c[i, j] = T.cast(c[i, j] + product[i, j], c.dtype)


def atomic_on_bits(name, element, *values):
    """One of CUDA's own atomics, which take neither floats nor TileLang's 64-bit integers."""
    dtype = element.dtype
    word = "unsigned long long" if dtype.bits == 64 else "unsigned"
    address = T.call_extern("handle", f"reinterpret_cast<{word}*>", T.address_of(element))
    words = [bitcast(T.cast(value, dtype), unsigned(dtype)) for value in values]
    return bitcast(T.call_extern(unsigned(dtype), name, address, *words), dtype)


def raw_memory(array):
    """All the elements that an array spans, as a vector."""
    span = 1 + sum((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
    return T.Tensor((span,), array.dtype, array.data)


def list_item(table, index, layout, dtype):
    """One array of a list. `layout` says which of the table's columns are all 1, or all multiples of 16."""
    values = [1 if kind == 1 else list_entry(table, index, n + 1, kind or 1) for n, kind in enumerate(layout)]
    return T.make_tensor(table[index, 0], values[: len(layout) // 2], dtype, values[len(layout) // 2 :])


@T.macro
def list_entry(table, index, column, factor):
    count = T.cast(table[index, column] // factor, T.int32)
    return count * factor
