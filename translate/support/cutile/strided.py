"""Device helpers for a kernel that takes pointers: boxes of memory, moved as tiles or as gathers."""

import cuda.tile as ct

LONGEST_AXIS = 2**31 - 16  # TMA takes sizes of 32 bits


def with_factors(factors, *integers):
    """The same integers, in a form that shows which equal 1 and which divide by 16. Vectors depend on that."""
    forms = tuple(with_factor(integers[i], factors[i]) for i in ct.static_iter(range(len(integers))))
    return forms[0] if len(forms) == 1 else forms


def with_factor(integer, factor):
    if factor == 1:
        return integer.dtype(1)
    return ct.assume_divisible_by(integer, factor) if factor else integer


def strided(memory, offset, shape, strides):
    """An array that starts so many elements into the memory. A size of None is no bound."""
    return memory, offset, shape, strides


def is_constant(number):
    return ct.static_eval(isinstance(number, int))


def is_less(a, b):
    """Where both are constants. Otherwise it is taken to hold, since the caller has seen to it."""
    return a < b if is_constant(a) and is_constant(b) else True


def can_be_tiled(view, index, steps):
    """As far as constants tell."""
    memory, offset, shape, strides = view
    result = memory.shape[0].dtype == ct.int32 and is_less(-1, offset)
    for axis in ct.static_iter(range(len(shape))):
        result = result and is_less(0, strides[axis]) and is_less(0, shape[axis]) and is_less(-1, index[axis])
        result = result and is_less(index[axis] * steps[axis], shape[axis])
    return result


def starts_inside(view, index, shape, steps=None):
    """Whether a tile access is defined."""
    _, offset, bounds, strides = view
    steps = shape if steps is None else steps
    result = ct.astype(offset, ct.int64) >= 0
    for axis in ct.static_iter(range(len(shape))):
        start = ct.astype(index[axis], ct.int64) * steps[axis]
        result &= (strides[axis] > 0) & (start >= 0) & (start < as_int32(bounds[axis], None, None))
    return result


def all_inside(view, first, last, shape, steps=None):
    """Whether it is for every index from the first to the last."""
    return starts_inside(view, first, shape, steps) & starts_inside(view, last, shape, steps)


def is_tile(view, index, shape, steps, may_miss):
    steps = shape if steps is None else steps
    return can_be_tiled(view, index, steps) and (not may_miss or starts_inside(view, index, shape, steps))


def as_int32(size, index, length):
    """A size or a stride, within the limits of an array's. `min` and `max` would hide what divides it."""
    if size is None:
        return length if is_constant(index) and index == 0 else LONGEST_AXIS
    if is_constant(size):
        return min(max(size, 0), LONGEST_AXIS)
    if size.dtype != ct.int32:
        size = size.astype(ct.int64)
        size = ct.int64(LONGEST_AXIS) if size > LONGEST_AXIS else size
    return ct.int32(0) if size < 0 else size.astype(ct.int32)


def tiles_of(view, index, shape, steps, mode=ct.PaddingMode.UNDETERMINED):
    memory, offset, bounds, strides = view
    axes = ct.static_eval(tuple(range(len(shape))))
    sizes = tuple(as_int32(bounds[axis], index[axis], shape[axis]) for axis in ct.static_iter(axes))
    strides = tuple(as_int32(strides[axis], None, None) for axis in ct.static_iter(axes))
    start = ct.astype(offset, ct.int64)
    array = ct.Array.from_foreign(memory.slice(0, start, start).foreign_pointer, sizes, strides)
    return array.tiled_view(shape, padding_mode=mode, traversal_steps=steps)


def tile_index(index):
    return tuple(ct.astype(each, ct.int32) for each in ct.static_iter(index))


def elements_of(view, index, shape, steps):
    """The offsets of a box's elements, and a mask of those inside its array. With `steps` an index may be negative."""
    memory, offset, bounds, strides = view
    rank = len(shape)
    dtype = memory.shape[0].dtype if steps is None else ct.int64  # it holds the distance between two elements
    starts = tuple(
        ct.astype(index[i], ct.int64) * (shape if steps is None else steps)[i] for i in ct.static_iter(range(rank))
    )
    for axis in ct.static_iter(range(rank)):
        offset = offset + starts[axis] * ct.astype(strides[axis], ct.int64)
    mask = None
    for axis in ct.static_iter(range(rank)):
        lanes = ct.arange(shape[axis], dtype=ct.int32).reshape(ct.static_eval((-1,) + (1,) * (rank - 1 - axis)))
        offset = offset + lanes.astype(dtype) * ct.astype(strides[axis], dtype)
        if bounds[axis] is not None:
            is_inside = lanes < lanes_before(ct.astype(bounds[axis], ct.int64) - starts[axis])
            if steps is not None:
                is_inside &= lanes >= lanes_before(-starts[axis])
            mask = is_inside if mask is None else mask & is_inside
    return offset, mask


def lanes_before(distance):
    return as_int32(distance, None, None)


def padding_mode(padding):
    if padding == 0:
        return ct.PaddingMode.ZERO
    return ct.PaddingMode.POS_INF if padding > 0 else ct.PaddingMode.NEG_INF


def load_tile(view, index, shape, as_tile, steps=None, padding=0, may_miss=False, allow_tma=False, latency=None):
    """The tile at this index of a `strided` array, where a step of the index is a tile's shape, or else `steps`."""
    if as_tile and is_tile(view, index, shape, steps, may_miss):
        tiles = tiles_of(view, index, shape, steps, padding_mode(padding))
        return tiles.load(tile_index(index), allow_tma=allow_tma, latency=latency)
    offsets, mask = elements_of(view, index, shape, steps)
    memory = view[0]
    return memory.get_raw_memory().load_offset(
        offsets, mask=mask, padding_value=ct.astype(padding, memory.dtype), latency=latency
    )


def store_tile(view, index, tile, as_tile, steps=None, may_miss=False, allow_tma=False):
    """The reverse of `load_tile`."""
    if as_tile and is_tile(view, index, tile.shape, steps, may_miss):
        tiles_of(view, index, tile.shape, steps).store(tile_index(index), tile, allow_tma=allow_tma)
        return
    offsets, mask = elements_of(view, index, tile.shape, steps)
    view[0].get_raw_memory().store_offset(offsets, tile, mask=mask)


def last_of(start, stop, step):
    """The last number of a range that is not empty."""
    return start + (stop - 1 - start) // step * step
