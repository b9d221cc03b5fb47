"""Device helpers for Triton.

None has a lambda or a comprehension: Triton takes their variables for the user's globals of the same name.
"""

import ctypes
import math

import triton
import triton.language as tl

from translate.support.triton.libdevice import libdevice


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
def as_scalars(numbers):
    """Triton passes an integer that is 1 as a constant, which has no dtype. An assignment gives it one."""
    return numbers


@triton.jit
def hinted(shape, strides, hints: tl.constexpr):
    """`hints` starts with 32 or 64, the bits that offsets need. Its other digits divide the sizes and the strides."""
    sizes = ()
    steps = ()
    for axis in tl.static_range(len(shape)):
        step = tl.cast(strides[axis], tl.int64) if digit(hints, 0) == 6 else strides[axis]
        sizes += (as_multiple(shape[axis], digit(hints, 2 + axis)),)
        steps += (as_multiple(step, digit(hints, 2 + len(shape) + axis)),)
    return sizes, steps


@triton.jit
def row_major(shape, hints: tl.constexpr, position: tl.constexpr):
    """A contiguous array's shape and strides. `hints` is None, or has a number at this position, as for `hinted`."""
    sizes = ()
    steps = ()
    step = tl.cast(1, tl.int64 if hint_digit(hints, position, 0) == 6 else tl.int32)
    for axis in tl.static_range(len(shape) - 1, -1, -1):
        size = as_multiple(shape[axis], hint_digit(hints, position, 2 + axis))
        sizes = (size,) + sizes
        steps = (step,) + steps
        step *= size
    return sizes, steps


@triton.constexpr_function
def hint_digit(hints, position, place):
    return 1 if hints is None else int(str(hints[position])[place])


@triton.constexpr_function
def digit(number, position):
    return int(str(number)[position])


@triton.jit
def as_multiple(number, divisor: tl.constexpr):
    return number if divisor == 1 else number // divisor * divisor


@triton.constexpr_function
def box_order(rank, axes, sizes):
    """A descriptor has its box's axes of size 1 first. A box with one in between would go through registers."""
    is_long = [False] * rank
    for axis, size in zip(axes, sizes, strict=True):  # Triton would take a comprehension's variables for globals
        is_long[axis] = size != 1
    return sorted(range(rank), key=is_long.__getitem__)


@triton.jit
def load_tile(
    array, shape, strides, descriptor, start, size, axes=None, guarded=None, masked: tl.constexpr = True, whole=None
):
    """The tile of this size from the element `start` on, along `axes` or the last two. Past the array it is zero."""
    # `axes` ascend, unless there are just two. Along those that are `guarded`, the tile may even lie before the array.
    # Along those that are `whole`, it lies inside.
    spanned: tl.constexpr = or_last_two(axes)
    if descriptor is not None:
        offsets = ()
        for position in tl.static_range(len(start)):
            offsets += (tl.cast(start[box_order(len(start), spanned, size)[position]], tl.int32),)
        box = descriptor.load(offsets)
        tile = box.reshape(size) if spanned[0] < spanned[1] else tl.trans(box.reshape(size[1], size[0]))
    else:
        mask = True
        for axis in tl.static_range(-len(start), 0):
            if not is_among(axis, spanned):
                array += start[axis] * strides[axis]
                if is_among(axis, guarded):
                    mask = mask & (start[axis] >= 0) & (start[axis] < shape[axis])
        for position in tl.static_range(len(size)):
            index = along(start[spanned[position]] + tl.arange(0, size[position]), position, len(size))
            array += index * strides[spanned[position]]
            if is_among(spanned[position], guarded):
                mask &= index >= 0
            if not is_among(spanned[position], whole):
                mask &= index < shape[spanned[position]]
        tile = tl.load(array, mask, other=0.0) if masked else tl.load(array)
    return tile


@triton.constexpr_function
def or_last_two(axes):
    return [-2, -1] if axes is None else list(axes)


@triton.jit
def along(vector, axis: tl.constexpr, rank: tl.constexpr):
    for other in tl.static_range(rank):
        if other != axis:
            vector = tl.expand_dims(vector, other)
    return vector


@triton.constexpr_function
def is_among(axis, axes):
    return axes is not None and axis in list(axes)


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
def round_bfloat16(x):
    """Rounds float32 to the nearest bfloat16. The instruction for a pair leaves that in float32's upper half."""
    if has_ptx() and tl.target_info.cuda_capability_geq(8):
        y = ptx("cvt.rn.bf16x2", x, 0.0)
    else:
        y = x.to(tl.bfloat16).to(tl.float32)
    return y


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


@triton.jit
def in_panels(rows: tl.constexpr, reverse: tl.constexpr = False):
    """This block's first two indices, renumbered so that columns start in turn, `rows` at a time. 0 keeps them."""
    x, y, width = tl.program_id(0), tl.program_id(1), tl.num_programs(0)
    if rows:
        top, turn = y - y % rows, y % rows * width + x
        height = tl.minimum(rows, tl.num_programs(1) - top)
        x, y = width - 1 - turn // height if reverse else turn // height, top + turn % height
    return x, y


@triton.jit
def add_mask(scores, mask, is_needed):
    """Most tiles lie wholly on the kept side of a mask, which is then never computed."""
    if is_needed:
        scores += mask
    return scores


@triton.jit
def unchained(product):
    """A branch that is never taken hides the next product, so Triton lets two warpgroups split this one's columns."""
    if product.shape[0] == 64:  # noqa: SIM102
        if tl.num_programs(0) < 0:
            product += 1
    return product


@triton.jit
def plain_layout(x):
    """The same tile, laid out afresh by a scan of single elements. Triton reduces wrongly along merged axes."""
    return tl.associative_scan(tl.expand_dims(x, -1), len(x.shape), keep_last).reshape(x.shape)


@triton.jit
def keep_last(a, b):
    return b


@triton.jit
def multiply(a, b):
    return a * b


@triton.jit
def max_with_nan(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL).to(a.dtype)


@triton.jit
def min_with_nan(a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL).to(a.dtype)


@triton.jit
def arg_extreme(
    x,
    axis: tl.constexpr,
    smallest: tl.constexpr = False,
    nan_wins: tl.constexpr = False,
    keep_dims: tl.constexpr = False,
):
    """The first index of the largest or smallest value. tl.argmax has no rule for NaN."""
    best = tl.min(x, axis, keep_dims=True) if smallest else tl.max(x, axis, keep_dims=True)
    score = (x == best).to(tl.int32)
    if nan_wins:
        score += 2 * is_nan(x).to(tl.int32)
    return tl.argmax(score, axis, keep_dims=keep_dims)


@triton.jit
def dot(a, b, acc, tf32: tl.constexpr = False, fast: tl.constexpr = False, truncates: tl.constexpr = False):
    """tl.dot, which alone rejects a short inner axis and uint8, and would round float32 and float8 sums."""
    if tf32 and not truncates and a.dtype == tl.float32:  # the tensor cores would only truncate
        a, b = round_tf32(a), round_tf32(b)
    if a.shape[-1] < (32 if a.dtype.primitive_bitwidth == 8 else 16) or a.dtype == tl.uint8 or b.dtype == tl.uint8:
        exact: tl.constexpr = tl.float32 if acc.dtype == tl.float16 else acc.dtype  # tensor cores round no product
        products = tl.expand_dims(a.to(exact), -2) * tl.expand_dims(tl.trans(b).to(exact), -3)
        acc = (acc.to(exact) + tl.sum(products, -1)).to(acc.dtype)
    else:
        precision: tl.constexpr = None if tf32 and a.dtype == tl.float32 else "ieee"  # None: TF32, if the card has it
        acc = tl.dot(a, b, acc, precision, max_num_imprecise_acc=None if fast else 32, out_dtype=acc.dtype)
    return acc


@triton.jit
def matmul(a, b, tf32: tl.constexpr = False):
    total: tl.constexpr = tl.int32 if a.dtype.is_int() else tl.float64 if a.dtype == tl.float64 else tl.float32
    return dot(a, b, tl.full(a.shape[:-1] + b.shape[-1:], 0, total), tf32).to(a.dtype)


@triton.jit
def concatenate(a, b, axis: tl.constexpr):
    pairs = tl.join(a, b).reshape(size_of(a.shape[:axis]), size_of(a.shape[axis:]), 2)
    return pairs.permute(0, 2, 1).reshape(a.shape[:axis] + (2 * a.shape[axis],) + a.shape[axis + 1 :])


@triton.constexpr_function
def size_of(shape):
    count = 1
    for size in shape:
        count *= int(getattr(size, "value", size))
    return count


@triton.jit
def sub_tile(x, axis: tl.constexpr, index, size: tl.constexpr):
    """The index-th run of `size` elements along an axis."""
    if size == 1 and x.shape[axis] > 2 and size_of(x.shape) <= 64:  # a sum of so few can stall Triton 3.6
        run = tl.gather(x, tl.full(x.shape[:axis] + (1,) + x.shape[axis + 1 :], index, tl.int32), axis)
    elif size == 1 and x.shape[axis] > 2:
        run = one_along(x, axis, index)  # after a reshape, each thread could be left with all that it is broadcast to
    else:
        runs = x.reshape(size_of(x.shape[:axis]), x.shape[axis] // size, size * size_of(x.shape[axis + 1 :]))
        if runs.shape[1] == 2:
            first, second = tl.split(runs.permute(0, 2, 1))
            run = tl.where(index == 0, first, second)
        else:
            run = one_along(runs, 1, index)
        run = run.reshape(x.shape[:axis] + (size,) + x.shape[axis + 1 :])
    return run


@triton.jit
def one_along(x, axis: tl.constexpr, index):
    """The slice at `index`, with its axis kept. Adding up bits, where all but one term is zero, is exact."""
    positions = tl.arange(0, x.shape[axis])
    for _ in tl.static_range(axis + 1, len(x.shape)):
        positions = tl.expand_dims(positions, -1)
    bits = x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)
    chosen = tl.sum(tl.where(positions == index, bits, 0), axis, keep_dims=True)
    return chosen.to(bits.dtype).to(x.dtype, bitcast=True)


@triton.jit
def with_sub_tile(x, index, part):
    """x, with the sub-tile at `index` replaced."""
    inside = True
    for axis in tl.static_range(len(x.shape)):
        if part.shape[axis] != x.shape[axis]:
            lanes = tl.arange(0, x.numel).reshape(x.shape) // size_of(x.shape[axis + 1 :]) % x.shape[axis]
            inside &= lanes // part.shape[axis] == index[axis]
            runs = part.reshape(size_of(part.shape[:axis]), 1, size_of(part.shape[axis:]))
            runs = runs.broadcast_to(runs.shape[0], x.shape[axis] // part.shape[axis], runs.shape[2])
            part = runs.reshape(x.shape[: axis + 1] + part.shape[axis + 1 :])
    return tl.where(inside, part, x)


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


@triton.jit
def without_nan(x, other: tl.constexpr):
    """An atomic maximum or minimum passes over NaN. Triton's own compare the bits, and would store it."""
    if x.dtype.is_floating():
        x = tl.where(is_nan(x), other, x)
    return x


@triton.jit
def masked_cas(base, pointer, expected, desired, mask, sem: tl.constexpr = None, scope: tl.constexpr = None):
    """tl.atomic_cas has no mask, so masked lanes swap the first element for itself."""
    old = tl.atomic_cas(tl.where(mask, pointer, base), expected, tl.where(mask, desired, expected), sem, scope)
    return tl.where(mask, old, expected)


@triton.jit
def fence(scope: tl.constexpr):
    """Orders the whole block's accesses before it with those after it."""
    tl.static_assert(not tl.target_info.is_hip(), "an ordered access of under 32 bits needs an NVIDIA GPU")
    tl.debug_barrier()
    if has_ptx():
        tl.inline_asm_elementwise("fence.acq_rel." + scope + "; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)
    tl.debug_barrier()


@triton.jit
def ordered_load(pointer, sem: tl.constexpr, scope: tl.constexpr, mask=True):
    """Changes no bit of the array, as an atomic on floats would. Masked lanes give zero."""
    dtype: tl.constexpr = pointer.dtype.element_ty
    bits: tl.constexpr = tl.core.get_int_dtype(max(dtype.primitive_bitwidth, 8), False)
    cells = pointer.to(tl.pointer_type(bits))
    is_inside = tl.cast(mask, tl.int1)
    if dtype.primitive_bitwidth >= 32:
        found = tl.where(is_inside, tl.atomic_add(cells, 0, is_inside, sem, scope), 0)
    else:
        # Triton has no narrower atomics. One thread loads each element, so that all agree on its value.
        lanes = tl.arange(0, max(1024 // cells.numel, 1))
        is_read = tl.expand_dims(is_inside, -1) & (lanes == 0)
        parts = tl.load(tl.expand_dims(cells, -1) + 0 * lanes, is_read, other=0, volatile=True)
        found = tl.sum(parts, -1).to(bits)
        fence(scope)
    return found != 0 if dtype == tl.int1 else found.to(dtype, bitcast=True)


@triton.jit
def ordered_store(pointer, value, sem: tl.constexpr, scope: tl.constexpr, mask=None):
    if pointer.dtype.element_ty.primitive_bitwidth >= 32:
        tl.atomic_xchg(pointer, value, mask, sem, scope)
    else:  # Triton has no narrower exchange
        fence(scope)
        tl.store(pointer, value, mask, cache_modifier=".wt")


@triton.jit
def list_item(first, table, layout: tl.constexpr, index):
    """The pointer, shape and strides of one array in a list. `layout` says which columns are 1 or multiples of 16."""
    row = table + 1 + index * len(layout)
    pointer, values = tl.load(row).to(first.dtype), ()
    if layout[0] == 16:
        pointer = tl.multiple_of(pointer, 16)
    for column in tl.static_range(1, len(layout)):
        value = tl.load(row + column).to(tl.int32 if column <= len(layout) // 2 else tl.int64)
        values += (tl.multiple_of(value, 16) if layout[column] == 16 else 1 if layout[column] == 1 else value,)
    return pointer, values[: len(layout) // 2], values[len(layout) // 2 :]
