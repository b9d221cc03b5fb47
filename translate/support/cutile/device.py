"""Device helpers for cuTile."""

import math
import struct

import cuda.tile as ct


def promote(a, b):
    """The dtype that two operands share. Either may be a dtype or a plain number."""
    x = ct.zeros((), a) if ct.static_eval(isinstance(a, ct.DType)) else a
    y = ct.zeros((), b) if ct.static_eval(isinstance(b, ct.DType)) else b
    return ct.where(True, x, y).dtype


def mix(a, b):
    """The wider of two dtypes of the higher kind, which cuTile may not promote. A tie goes to unsigned, or float16."""
    return a if rank_of(a) >= rank_of(b) else b


def rank_of(dtype):
    kind = ct.static_eval(2 if "float" in dtype.name else 1 if "int" in dtype.name else 0)
    wins_ties = ct.static_eval(int(dtype.name.startswith(("uint", "float16"))))
    return 1000 * kind + bits_of(dtype) + wins_ties


def bits_of(dtype):
    return ct.static_eval(dtype.bitwidth)


def static_require(condition, message=None):
    ct.static_assert(condition, message)


def double(text):
    """A float64 constant. cuTile would round a number to float32, even on its way here."""
    return ct.bitcast(ct.int64(ct.static_eval(struct.unpack("q", struct.pack("d", float(text)))[0])), ct.float64)


def in_full(number, bits, dtype):
    """A constant argument as this dtype. float64 takes it from its bits, since cuTile has rounded the number."""
    return ct.bitcast(ct.int64(bits), ct.float64) if dtype == ct.float64 else ct.full((), number, dtype)


def single_only(number, dtype):
    """A constant that cuTile has rounded to float32, which is too coarse for float64."""
    ct.static_assert(dtype != ct.float64, "this constant cannot be passed as float64; make it an argument")
    return ct.full((), number, dtype)


def widen(x):
    """As float32, unless it is float64."""
    return x if x.dtype == ct.float64 else x.astype(ct.float32)


def fma(a, b, c):
    """A product of halves is exact in float32, so it is not rounded before the sum, even where cuTile fuses nothing."""
    return (widen(a) * widen(b) + widen(c)).astype(c.dtype)


def absolute(x):
    """ct.abs takes an unsigned integer for a signed one."""
    return x if ct.static_eval(x.dtype in (ct.uint8, ct.uint16, ct.uint32, ct.uint64)) else abs(x)


def round_even(x):
    """To the nearest whole number, and a tie to the even one."""
    whole = ct.floor(abs(x))
    rest, is_odd = abs(x) - whole, 2 * ct.floor(whole / 2) != whole
    whole = ct.where((rest > 0.5) | ((rest == 0.5) & is_odd), whole + 1, whole)
    return with_sign_of(x, whole)


def round_away(x):
    """To the nearest whole number, and a tie away from zero."""
    whole = ct.floor(abs(x))
    whole = ct.where(abs(x) - whole >= 0.5, whole + 1, whole)
    return with_sign_of(x, whole)


def with_sign_of(x, size):
    """A zero keeps its own sign."""
    return ct.where(x == 0, x, ct.where(x < 0, -size, size))


def log1p(x):
    """The quotient makes up for what `1 + x` rounds off."""
    small = widen(x)
    total = 1 + small
    return ct.where((total == 1) | (small == math.inf), small, ct.log(total) * (small / (total - 1))).astype(x.dtype)


def erf(x):
    """A series in float64. Otherwise the tanh of a polynomial, fitted to a relative error of 1e-7."""
    if x.dtype == ct.float64:
        square, total = ct.minimum(x * x, 36.0), ct.ones(x.shape, ct.float64)
        for n in range(120):
            total = 1 + total * 2 * square / ct.astype(241 - 2 * n, ct.float64)
        total *= double("1.1283791670955126") * x * ct.exp(-square)
        return ct.where((abs(x) >= 6) | (abs(total) > 1), ct.where(x < 0, -1, 1), total)
    square = ct.minimum(widen(x) * widen(x), 16.0)
    total = ((1.4189305e-7 * square - 5.66901581e-6) * square + 8.76397902e-5) * square - 6.19789356e-4
    total = ((total * square - 1.91827188e-4) * square + 0.102769055) * square + 1.12837927
    return ct.tanh(widen(x) * total).astype(x.dtype)


def trunc_div(a, b):
    """Rounds towards zero, where // rounds down."""
    return ct.where((a < 0) != (b < 0), ct.cdiv(a, b), a // b)


def trunc_mod(a, b):
    """Takes the sign of the dividend, where % takes that of the divisor."""
    return a - trunc_div(a, b) * b


def integer_pow(base, exponent):
    """By squaring. A negative exponent gives the whole part of the fraction."""
    result = ct.where(True, base, exponent) * 0 + 1
    is_fraction = (exponent < 0) & (absolute(base) != 1)
    for bit in ct.static_iter(range(bits_of(ct.where(True, exponent, exponent).dtype))):
        result = ct.where((exponent >> bit) & 1 != 0, ct.wrapping_mul(result, base), result)
        base = ct.wrapping_mul(base, base)
    return ct.where(is_fraction, 0, result)


def in_panels(rows, reverse=False):
    """This block's first two indices, renumbered so that columns start in turn, `rows` at a time. 0 keeps them."""
    x, y, width = ct.bid(0), ct.bid(1), ct.num_blocks(0)
    if rows:
        top, turn = y - y % rows, y % rows * width + x
        height = min(rows, ct.num_blocks(1) - top)
        x, y = width - 1 - turn // height if reverse else turn // height, top + turn % height
    return x, y


def add_mask(scores, mask, is_needed):
    """Most tiles lie wholly on the kept side of a mask, which is then never computed."""
    if is_needed:
        scores += mask
    return scores


def box_indices(start, shape):
    rank = len(shape)
    return tuple(
        start[i] + ct.arange(shape[i], dtype=ct.int32).reshape(ct.static_eval((-1,) + (1,) * (rank - 1 - i)))
        for i in ct.static_iter(range(rank))
    )


def sliding(array, shape):
    """A view whose tiles start at every element."""
    return array.tiled_view(shape, traversal_steps=ct.static_eval((1,) * len(shape)), padding_mode=ct.PaddingMode.ZERO)


def load_box(array, start, shape, inside, latency=None):
    """Zero outside the array. A tile load is faster, and is defined only if the box starts `inside` it."""
    if inside:
        return sliding(array, shape).load(start, latency=latency)
    return ct.gather(array, box_indices(start, shape), latency=latency)


def store_box(array, start, tile, inside):
    """Skips what is outside the array. A tile store is faster, and is defined only if the box starts `inside` it."""
    if inside:
        sliding(array, tile.shape).store(start, tile)
    else:
        ct.scatter(array, box_indices(start, tile.shape), tile)


def add_to_box(array, start, tile, inside):
    """Atomically, and in one instruction if the box starts `inside` the array."""
    if inside:
        array.tiled_view(tile.shape, traversal_steps=ct.static_eval((1,) * tile.ndim)).atomic_store_add(start, tile)
    else:
        ct.atomic_add(array, box_indices(start, tile.shape), tile, memory_order=ct.MemoryOrder.RELAXED)


def from_nan(x, axis, keepdims, combine):
    """An extreme that is NaN where all elements are. ct.max and ct.min may give the infinity that they start from."""
    identity = ct.static_eval(float("nan"))
    if axis is None:
        return ct.reduce(x.reshape((-1,)), 0, combine, identity)
    return ct.reduce(x, axis, combine, identity, keepdims=keepdims)


def nanmax(x, axis=None, keepdims=False):
    if ct.static_eval("float" in x.dtype.name):
        return from_nan(x, axis, keepdims, lambda a, b: ct.maximum(a, b))
    return ct.max(x, axis, keepdims=keepdims)


def nanmin(x, axis=None, keepdims=False):
    if ct.static_eval("float" in x.dtype.name):
        return from_nan(x, axis, keepdims, lambda a, b: ct.minimum(a, b))
    return ct.min(x, axis, keepdims=keepdims)


def with_flag(x, axis, combine, operation):
    """cuTile wants an identity for `combine`. Values that are flagged as absent are one, whatever it computes."""
    is_tuple = ct.static_eval(isinstance(x, tuple))
    tiles = x if is_tuple else (x,)
    n = len(tiles)

    def flagged(*values):
        a, has_a, b, has_b = values[:n], values[n], values[n + 1 : -1], values[-1]
        both = combine(*a, *b) if is_tuple else (combine(*a, *b),)
        kept = tuple(ct.where(has_b, ct.where(has_a, both[i], b[i]), a[i]) for i in ct.static_iter(range(n)))
        return (*kept, has_a | has_b)

    present = ct.full(tiles[0].shape, True, ct.bool_)
    found = operation((*tiles, present), axis, flagged, ct.static_eval((0,) * n + (False,)))
    return found[:-1] if is_tuple else found[0]


def reduce(x, axis, combine, keepdims=False):
    return with_flag(x, axis, combine, lambda *args: ct.reduce(*args, keepdims=keepdims))


def scan(x, axis, combine, reverse=False):
    return with_flag(x, axis, combine, lambda *args: ct.scan(*args, reverse=reverse))


def atomic_extreme(
    array, indices, value, is_max, memory_order=ct.MemoryOrder.ACQ_REL, memory_scope=ct.MemoryScope.DEVICE
):
    """cuTile has no atomic maximum or minimum of floats, so each element is swapped until it needs no change."""
    if ct.static_eval("int" in array.dtype.name):
        update = ct.atomic_max if is_max else ct.atomic_min
        return update(array, indices, value, memory_order=memory_order, memory_scope=memory_scope)
    first = seen = ct.gather(array, indices)
    bits = ct.int64 if array.dtype == ct.float64 else ct.int32
    pending = ct.full(seen.shape, True, ct.bool_)
    while ct.max(pending.astype(ct.int32)) != 0:
        best = ct.where(value > seen if is_max else value < seen, value, seen)
        found = ct.atomic_cas(array, indices, seen, best, memory_order=memory_order, memory_scope=memory_scope)
        first = ct.where(pending, found, first)
        pending &= ct.bitcast(found, bits) != ct.bitcast(seen, bits)
        seen = found
    return first


def flat_extreme(
    array, offsets, value, is_max, mask=True, memory_order=ct.MemoryOrder.ACQ_REL, memory_scope=ct.MemoryScope.DEVICE
):
    """As `atomic_extreme`, at offsets from the array's start."""
    memory = array.get_raw_memory()
    if ct.static_eval("int" in array.dtype.name):
        update = memory.atomic_max_offset if is_max else memory.atomic_min_offset
        return update(offsets, value, mask=mask, memory_order=memory_order, memory_scope=memory_scope)
    first = seen = memory.load_offset(offsets, mask=mask)
    bits = ct.int64 if array.dtype == ct.float64 else ct.int32
    pending = ct.full(seen.shape, True, ct.bool_) & mask
    while ct.max(pending.astype(ct.int32)) != 0:
        best = ct.where(value > seen if is_max else value < seen, value, seen)
        found = memory.atomic_cas_offset(
            offsets, seen, best, mask=pending, memory_order=memory_order, memory_scope=memory_scope
        )
        first = ct.where(pending, found, first)
        pending &= ct.bitcast(found, bits) != ct.bitcast(seen, bits)
        seen = found
    return first
