"""Device helpers for arrays: their layouts, their boxes, and ordered accesses."""

import triton
import triton.language as tl

from translate.support.triton.device import has_ptx, is_nan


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
