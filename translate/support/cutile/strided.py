"""Device helpers for a kernel that takes pointers: boxes of memory, moved as tiles or as gathers.

Each has one `return`. cuTile makes a loop of a function that has more, and then no longer sees its constants.
"""

import cuda.tile as ct

from translate.support.cutile.operands import saturated

LONGEST_AXIS = 2**31 - 16  # TMA takes sizes of 32 bits
# `Array.slice` is documented for no negative start. In these releases it only adds that to the pointer.
SLICES_BACKWARDS = ct.__version__.startswith("1.9.")


def with_factors(factors, *integers):
    """The same integers, in a form that shows which equal 1 and which divide by 16. Vectors depend on that."""
    forms = tuple(with_factor(integers[i], factors[i]) for i in ct.static_iter(range(len(integers))))
    return forms[0] if len(forms) == 1 else forms


def with_factor(integer, factor):
    if factor == 1:
        integer = integer.dtype(1)
    elif factor:
        integer = ct.assume_divisible_by(integer, factor)
    return integer


def strided(memory, offset, shape, strides):
    """An array that starts so many elements into the memory. A size of None is no bound."""
    return memory, offset, shape, strides


def load_tile(view, index, shape, as_tile, steps=None, padding=0, may_miss=False, allow_tma=False, latency=None):
    """The tile at this index of a `strided` array. A step of the index is the tile's shape, or else `steps`."""
    # Beside a product, where TMA is allowed, tests are dear. There a box gets one only if it `may_miss`.
    memory = view[0]
    is_plain = saturated(padding, memory.dtype) == padding  # a tile is padded with zero or an infinity
    if as_tile and is_plain and is_tile(view, index, shape, steps, may_miss or not allow_tma):
        infinity = ct.PaddingMode.POS_INF if padding > 0 else ct.PaddingMode.NEG_INF
        tiles = tiles_of(view, index, shape, steps, ct.PaddingMode.ZERO if padding == 0 else infinity)
        tile = tiles.load(tile_index(index), allow_tma=allow_tma, latency=latency)
    else:
        offsets, mask = elements_of(view, index, shape, steps)
        padding = ct.astype(saturated(padding, memory.dtype), memory.dtype)
        tile = memory.get_raw_memory().load_offset(offsets, mask=mask, padding_value=padding, latency=latency)
    return tile


def store_tile(view, index, tile, as_tile, steps=None, may_miss=False, allow_tma=False):
    """The reverse of `load_tile`."""
    if as_tile and is_tile(view, index, tile.shape, steps, may_miss or not allow_tma):
        tiles = tiles_of(view, index, tile.shape, steps, ct.PaddingMode.UNDETERMINED)
        tiles.store(tile_index(index), tile, allow_tma=allow_tma)
    else:
        offsets, mask = elements_of(view, index, tile.shape, steps)
        view[0].get_raw_memory().store_offset(offsets, tile, mask=mask)


def is_constant(number):
    return ct.static_eval(isinstance(number, int))


def may_be_less(a, b):
    return a < b if is_constant(a) and is_constant(b) else True


def is_tile(view, index, shape, steps, needs_test):
    """Whether a tile access is defined. Unless it `needs_test` at run time, only constants can stand against it."""
    memory, offset, bounds, strides = view
    result = memory.shape[0].dtype == ct.int32 and may_be_less(-1, offset)
    for axis in ct.static_iter(range(len(shape))):
        start = index[axis] * (shape if steps is None else steps)[axis]
        result = result and may_be_less(0, strides[axis]) and may_be_less(0, bounds[axis])
        result = result and may_be_less(-1, start) and may_be_less(start, bounds[axis])
    if needs_test:
        result = result and starts_inside(view, index, shape, steps)
    elif not SLICES_BACKWARDS:
        result = result and offset >= 0
    return result


def starts_inside(view, index, shape, steps):
    """Whether the box starts inside its array, that inside its memory, and no address wraps in 32 bits."""
    _, offset, bounds, strides = view
    end = ct.astype(offset, ct.int64)
    result = (end >= 0) & (end < LONGEST_AXIS)
    for axis in ct.static_iter(range(len(shape))):
        start = ct.astype(index[axis], ct.int64) * (shape if steps is None else steps)[axis]
        stride = ct.minimum(ct.astype(strides[axis], ct.int64), LONGEST_AXIS)
        bound = LONGEST_AXIS - shape[axis] if bounds[axis] is None else clamped(bounds[axis])
        result = result & (stride > 0) & (start >= 0) & (start < bound)
        end += ct.minimum((start + (shape[axis] - 1)) * stride, LONGEST_AXIS)
    return result & (end < LONGEST_AXIS)


def all_inside(view, first, last, shape, steps=None):
    """Whether tile accesses are defined at every index from the first to the last."""
    least = tuple(min(first[axis], last[axis]) for axis in ct.static_iter(range(len(shape))))
    greatest = tuple(max(first[axis], last[axis]) for axis in ct.static_iter(range(len(shape))))
    return starts_inside(view, least, shape, steps) & starts_inside(view, greatest, shape, steps)


def last_of(start, stop, step):
    """The last number of a range that is not empty."""
    return start + (stop - 1 - start) // step * step


def clamped(size):
    """Within the limits of an array's sizes and strides. `min` and `max` would hide what divides it."""
    if is_constant(size):
        size = min(max(size, 0), LONGEST_AXIS)
    else:
        if size.dtype != ct.int32:
            size = size.astype(ct.int64)
            size = ct.int64(LONGEST_AXIS) if size > LONGEST_AXIS else size
        size = ct.int32(0) if size < 0 else size.astype(ct.int32)
    return size


def tiles_of(view, index, shape, steps, padding_mode):
    memory, offset, bounds, strides = view
    sizes = tuple(size_of_axis(bounds[i], index[i], shape[i]) for i in ct.static_iter(range(len(shape))))
    strides = tuple(clamped(stride) for stride in ct.static_iter(strides))
    start = ct.astype(offset, ct.int64)
    pointer = memory.slice(0, start, start).foreign_pointer
    array = ct.Array.from_foreign(pointer, sizes, strides)
    return array.tiled_view(shape, padding_mode=padding_mode, traversal_steps=steps)


def size_of_axis(bound, index, length):
    unbounded = length if is_constant(index) and index == 0 else LONGEST_AXIS
    return unbounded if bound is None else clamped(bound)


def tile_index(index):
    return tuple(ct.astype(each, ct.int32) for each in ct.static_iter(index))


def elements_of(view, index, shape, steps):
    """The offsets of a box's elements, and a mask of those inside its array. With `steps` an index may be negative."""
    memory, offsets, bounds, strides = view
    rank = len(shape)
    units = shape if steps is None else steps
    starts = tuple(ct.astype(index[axis], ct.int64) * units[axis] for axis in ct.static_iter(range(rank)))
    for axis in ct.static_iter(range(rank)):
        offsets = offsets + starts[axis] * ct.astype(strides[axis], ct.int64)
    dtype = memory.shape[0].dtype  # it holds every offset into the storage, so the low bits say which one is meant
    offsets = low_bits(offsets, dtype)
    mask = None
    for axis in ct.static_iter(range(rank)):
        lanes = ct.arange(shape[axis], dtype=ct.int32).reshape(ct.static_eval((-1,) + (1,) * (rank - 1 - axis)))
        offsets = offsets + lanes.astype(dtype) * low_bits(strides[axis], dtype)
        if bounds[axis] is not None:
            is_inside = lanes < clamped(ct.astype(bounds[axis], ct.int64) - starts[axis])
            if steps is not None:
                is_inside &= lanes >= clamped(-starts[axis])
            mask = is_inside if mask is None else mask & is_inside
    return offsets, mask


def low_bits(integer, dtype):
    """cuTile would reject a constant that does not fit."""
    if is_constant(integer) and dtype == ct.int32:
        integer = ct.static_eval((integer + 2**31) % 2**32 - 2**31)
    return ct.astype(integer, dtype)
