"""Device helpers for kernels that take pointers, and know no array's shape."""

import functools

import tilelang.language as T
import torch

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


def box_corner(tile, array, offset, shape, strides, start):
    """A box's first element, in a view whose first axis counts the offset. A size of None is no bound."""
    sizes = []
    corner = []
    steps = [T.cast(stride, T.int64) for stride in strides]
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


def suits_tma(array, shape, strides, start):
    """Bulk copies need contiguous rows, each a multiple of 16 bytes after the last."""
    *outer, inner = (T.cast(stride, T.int64) for stride in strides)
    has_rows = isinstance(inner, T.IntImm) and int(inner) == 1
    is_void = any(isinstance(each, int | T.IntImm) and int(each) <= 0 for each in (*shape, *outer))
    steps = (*outer, T.cast(start[-1], T.int64))
    return has_rows and not is_void and all(known_factor(each, 16) * array.dtype.bytes % 16 == 0 for each in steps)


@T.macro
def load_box(tile, array, offset, shape, strides, start, bulk=False):
    """Fills a tile from `start` on, in the array of that shape and strides at `offset`. It pads with zeros."""
    if bulk and 1 not in map(int, tile.shape) and suits_tma(array, shape, strides, start):
        T.copy(T.StridedTensor(shape, strides, array.dtype, data=array.data)[start], tile)
    elif thin_axes_inside(tile, shape, start):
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
