"""Device helpers for kernels that take pointers, and know no array's shape."""

import functools

import tilelang.language as T
import torch
from tilelang import tvm

from translate.support.tilelang.device import convert, known_factor


def Pointer(dtype):
    """The memory from a tensor's first element on."""
    return T.Tensor((T.dynamic("size", "int64"),), dtype)


def use_as_pointers(*arrays):
    """They may overlap, and only the kernel's own masks guard them."""
    T.annotate_pass_configs({"tl.disable_safe_memory_legalize": True})
    return T.annotate_restrict_buffers(*arrays)


def specialized(factors, *integers):
    """The same integers, in a form that shows which equal 1 and which divide by 16. Vectors depend on that."""
    forms = []
    for factor, integer in zip(factors, integers, strict=True):
        forms.append({0: integer, 1: integer.dtype(1), 16: integer // 16 * 16}[factor])
    return forms[0] if len(forms) == 1 else tuple(forms)


def written_out(value):
    """An integer without the names of its parts, which TileLang may drop while a buffer still has them."""
    value = T.cast(value, T.int64)
    named = (name for name in tvm.tirx.analysis.undefined_vars(value) if T.has_let_value(name))
    parts = {name: T.get_let_value(name) for name in named}
    pure = {name: T.cast(written_out(part), name.dtype) for name, part in parts.items() if not reads_memory(part)}
    return tvm.tirx.stmt_functor.substitute(value, pure) if pure else value


def parts_of(value):
    parts = []
    tvm.tirx.stmt_functor.post_order_visit(value, parts.append)
    return parts


def reads_memory(value):
    return any(isinstance(part, tvm.tirx.BufferLoad) for part in parts_of(value))


def box_corner(tile, array, offset, shape, strides, start):
    """A box's first element, in a view whose first axis counts the offset. A size of None is no bound."""
    sizes = []
    corner = []
    steps = list(map(written_out, strides))
    for extent, size, step, index in zip(tile.shape, shape, steps, start, strict=True):
        if size is None:
            offset += index * step
        sizes.append(extent if size is None else size)
        corner.append(0 if size is None else index)
    view = T.StridedTensor((0, *sizes), (T.int64(1), *steps), array.dtype, data=array.data)
    return view[(offset, *corner)]


def thin_axes_inside(tile, shape, start):
    """T.copy checks every bound but those of axes one element long."""
    tests = []
    for extent, size, index in zip(tile.shape, shape, start, strict=True):
        if size is not None and int(extent) == 1:
            tests += [T.cast(index, T.int64) >= 0, T.cast(index, T.int64) < size]
    return functools.reduce(T.And, tests) if tests else True


def is_host_size(value):
    """Whether it is a sum of products of the kernel's arguments, and so positive where they are."""

    def is_plain(part):
        if isinstance(part, tvm.tirx.Var):
            return not T.has_let_value(part)
        if isinstance(part, T.IntImm):
            return int(part) > 0
        is_specialized = isinstance(part, T.FloorDiv) and part.b == 16
        return is_specialized or isinstance(part, T.Add | T.Mul | T.Cast)

    return all(map(is_plain, parts_of(value)))


def bulk_corner(tile, array, offset, shape, strides, start):
    """As `box_corner`, in a view that bulk copies can read. None if there is none."""
    if (
        any(size is None for size in shape)
        or 1 in map(int, tile.shape)
        or not tvm.tirx.analysis.expr_deep_equal(written_out(offset), T.int64(0))
    ):
        return None
    sizes = list(map(written_out, shape))
    *outer, inner = steps = list(map(written_out, strides))
    moves = (*outer, T.cast(start[-1], T.int64))
    is_aligned = all(known_factor(each, 16) * array.dtype.bytes % 16 == 0 for each in moves)
    if not (
        tvm.tirx.analysis.expr_deep_equal(inner, T.int64(1)) and is_aligned and all(map(is_host_size, sizes + steps))
    ):
        return None
    return T.StridedTensor(sizes, steps, array.dtype, data=array.data)[start]


def load_box(tile, array, offset, shape, strides, start, bulk=False):
    """Fills a tile from `start` on, in the array of that shape and strides at `offset`. It pads with zeros."""
    corner = bulk_corner(tile, array, offset, shape, strides, start) if bulk else None
    return load_by_threads(tile, array, offset, shape, strides, start) if corner is None else T.copy(corner, tile)


@T.macro
def load_by_threads(tile, array, offset, shape, strides, start):
    if thin_axes_inside(tile, shape, start):
        T.copy(box_corner(tile, array, offset, shape, strides, start), tile, disable_tma=True)
    else:
        T.clear(tile)


@T.macro
def store_box(tile, array, offset, shape, strides, start):
    """The reverse of `load_box`."""
    if thin_axes_inside(tile, shape, start):
        T.copy(tile, box_corner(tile, array, offset, shape, strides, start), disable_tma=True)


def in_dtype(tile, dtype):
    """An operand of a product, converted if it has to be."""
    return tile if tile.dtype == dtype else converted_copy(tile, dtype)


@T.macro
def converted_copy(tile, dtype):
    operand = T.alloc_shared(tile.shape, dtype)
    for i, j in T.Parallel(*tile.shape):
        operand[i, j] = convert(tile[i, j], dtype)
    return operand


@T.macro
def trap_unless(test, reason=""):
    """An assertion that prints nothing. Any call in a kernel makes each of its products wait for the last."""
    if not test:
        T.call_extern("handle", "__builtin_trap" if torch.version.hip else "__trap")
