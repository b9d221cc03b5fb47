"""Device helpers for the functions of C's library that cuTile lacks, and for moving and scanning a tile's elements."""

import math

import cuda.tile as ct

from translate.support.cutile.device import bits_of, log1p, trunc_mod, widen, with_sign_of


def asin(x):
    wide = widen(x)
    return ct.atan2(wide, ct.sqrt((1 - wide) * (1 + wide))).astype(x.dtype)


def acos(x):
    wide = widen(x)
    return ct.atan2(ct.sqrt((1 - wide) * (1 + wide)), wide).astype(x.dtype)


def atan(x):
    return ct.atan2(widen(x), 1.0).astype(x.dtype)


def log_of_twice(x):
    return ct.log(x) + ct.log(ct.full((), 2, x.dtype))


def asinh(x):
    size = abs(widen(x))
    near = log1p(size + size * size / (1 + ct.sqrt(1 + size * size)))
    return with_sign_of(x, ct.where(size > 2.0**28, log_of_twice(size), near).astype(x.dtype))


def acosh(x):
    excess = widen(x) - 1
    near = log1p(excess + ct.sqrt(excess) * ct.sqrt(excess + 2))
    return ct.where(excess > 2.0**28, log_of_twice(widen(x)), near).astype(x.dtype)


def atanh(x):
    size = abs(widen(x))
    return with_sign_of(x, (log1p(2 * size / (1 - size)) / 2).astype(x.dtype))


def expm1(x):
    """Near zero, the quotient makes up for what exp(x) rounds off."""
    wide = widen(x)
    power = ct.exp(wide)
    near = ct.where(power == 1, wide, (power - 1) * (wide / ct.log(power)))
    return ct.where(abs(wide) < 1, near, power - 1).astype(x.dtype)


def log10(x):
    """In float64, so that a power of ten gives a whole float32."""
    return (ct.log2(x.astype(ct.float64)) / ct.log2(ct.float64(10))).astype(x.dtype)


def cbrt(x):
    """One step of Newton's method mends the rounding of the exponent."""
    size = abs(widen(x))
    rough = ct.pow(size, 1 / ct.full((), 3, size.dtype))
    root = ct.where(size == math.inf, size, rough + (size / (rough * rough) - rough) / 3)
    return with_sign_of(x, root.astype(x.dtype))


def trunc(x):
    return ct.where(x < 0, ct.ceil(x), ct.floor(x))


def integer_like(dtype):
    """The signed dtype of that width."""
    return ct.static_eval({8: ct.int8, 16: ct.int16, 32: ct.int32, 64: ct.int64}[dtype.bitwidth])


def copysign(x, y):
    return ct.where(ct.bitcast(y, integer_like(y.dtype)) < 0, -abs(x), abs(x))


def fmod(x, y):
    """Takes the sign of the dividend, where % takes that of the divisor."""
    return copysign(abs(x) % abs(y), x)


def remainder(a, b):
    """C's, of integers or of floats."""
    dtype = ct.where(True, a, b).dtype
    if ct.static_eval("float" in dtype.name):
        return fmod(ct.astype(a, dtype), ct.astype(b, dtype))
    return trunc_mod(a, b)


def hypot(x, y):
    """No square can overflow."""
    large = ct.maximum(abs(widen(x)), abs(widen(y)))
    ratio = ct.where(large == 0, widen(x + y), ct.where(abs(x) < abs(y), widen(x), widen(y)) / large)
    return ct.where(large == math.inf, large, large * ct.sqrt(1 + ratio * ratio) + 0 * abs(x)).astype(x.dtype)


def popcount(x):
    """Adds up ever wider fields of bits."""
    if bits_of(x.dtype) == 64:
        return count_ones(x.astype(ct.int32)) + count_ones((x >> 32).astype(ct.int32))
    return count_ones(x.astype(ct.int32))


def count_ones(word):
    pairs = (word & 0x55555555) + (word >> 1 & 0x55555555)
    nibbles = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333)
    return ct.wrapping_mul((nibbles + (nibbles >> 4)) & 0x0F0F0F0F, 0x01010101) >> 24


def leading_zeros(x):
    """Counts what is left once the highest one is copied to every lower bit."""
    steps = log2_of(bits_of(x.dtype))
    for step in ct.static_iter(range(steps)):
        x |= x >> (1 << step)
    return popcount(~x)


def log2_of(size):
    return 1 + log2_of((size + 1) // 2) if size > 1 else 0


def padded_size(n):
    """The next power of two, in plain arithmetic, so that it also serves inside ct.static_iter and on the host."""
    n -= 1
    n |= n >> 1
    n |= n >> 2
    n |= n >> 4
    n |= n >> 8
    n |= n >> 16
    return n + 1


def exchanged(x, bits, axis):
    """Each element moves to its position along the axis, with these bits of that inverted."""
    words = x.astype(ct.int8) if x.dtype == ct.bool_ else ct.bitcast(x, integer_like(x.dtype))
    step = ct.static_eval(math.prod(x.shape[axis + 1 :]))
    for bit in ct.static_iter(range(log2_of(x.shape[axis]))):
        if bits >> bit & 1:
            pairs = words.reshape((-1, 2, step << bit))
            words = ct.wrapping_sub(ct.sum(pairs, 1, keepdims=True), pairs).reshape(x.shape)
    return words != 0 if x.dtype == ct.bool_ else ct.bitcast(words, x.dtype)


def tree_scan(x, axis, combine, reverse=False):
    """`ct.scan` is wrong in a product's layout. Here each step joins pairs of scanned runs into longer ones."""
    is_tuple = ct.static_eval(isinstance(x, tuple))
    tiles = x if is_tuple else (x,)
    shape = tiles[0].shape
    inner = ct.static_eval(math.prod(shape[axis:][1:]))
    for step in ct.static_iter(range(shape[axis].bit_length() - 1)):
        pairs = tuple(tile.reshape((-1, 2 << step, inner)) for tile in ct.static_iter(tiles))
        joined = joined_runs(pairs, combine, reverse)
        tiles = tuple(pair.reshape(shape) for pair in ct.static_iter(joined))
    return tiles if is_tuple else tiles[0]


def joined_runs(pairs, combine, reverse):
    """Each has two runs along its middle axis. The first one's total goes into every element of the other."""
    count, length, inner = pairs[0].shape
    end = length // 2 if reverse else length // 2 - 1
    totals = tuple(ct.extract(pair, (0, end, 0), (count, 1, inner)) for pair in ct.static_iter(pairs))
    joined = combine(*totals, *pairs)
    joined = joined if ct.static_eval(isinstance(joined, tuple)) else (joined,)
    position = ct.arange(length, dtype=ct.int32)[None, :, None]
    is_later = position < end if reverse else position > end
    return tuple(ct.where(is_later, joined[n], pairs[n]) for n in ct.static_iter(range(len(pairs))))


def tree_cumsum(x, axis, reverse=False):
    return tree_scan(x, axis, ct.add, reverse)


def tree_cumprod(x, axis, reverse=False):
    return tree_scan(x, axis, ct.mul, reverse)
