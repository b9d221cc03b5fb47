"""Moves the boxes of an array that a kernel describes itself: by an offset from a pointer, a shape and strides."""

import functools
import math
import weakref
from typing import Any

import tilelang
import tilelang.language as T
from tilelang import tvm
from tilelang.language.eager.builder import Builder

from translate.support.tilelang.device import Transposed, c_cast, dtype_of, kind_of, known_factor

STAGING: weakref.WeakKeyDictionary[Builder, Any] = weakref.WeakKeyDictionary()  # each kernel's, by shape and dtype


def load_box(tile, array, offset, shape, strides, start, may_start_before=False, bulk=False, staged=False):
    """Fills a tile from `start` on, and pads it with zeros. A size of None is no bound."""
    # With `bulk`, TMA may do it. With `staged` it passes through shared memory, where it can arrive early.
    if isinstance(tile, Transposed):
        tile, shape, strides, start = tile.tile, shape[::-1], strides[::-1], start[::-1]
    box = Box(tile, array, offset, shape, strides, start, may_start_before)
    load = load_unconverted if tile.dtype == array.dtype else load_converted
    return load(box, tile, bulk, staged)


def load_unconverted(box, tile, bulk, staged):
    if staged and box.suits_staging() and box.suits_copy():
        return load_staged(box, tile, bulk)
    if bulk and tile.scope() == "shared.dyn" and box.suits_tma():
        return T.copy(box.bulk_corner(), tile)
    return T.copy(box.corner(), tile, disable_tma=True) if box.suits_copy() else load_elements(box, tile)


def store_box(tile, array, offset, shape, strides, start, may_start_before=False, staged=False):
    """The reverse of `load_box`. With `staged`, each thread writes a longer part of a row."""
    box = Box(tile, array, offset, shape, strides, start, may_start_before)
    if not box.suits_copy():
        return store_elements(box, tile)
    if staged and box.suits_staging():
        return store_staged(box, tile)
    return T.copy(tile, box.corner(), disable_tma=True) if tile.dtype == array.dtype else store_converted(box, tile)


@T.macro
def load_converted(box, tile, bulk, staged):
    """In a loop that converts, TileLang reads a vector before it tests the bounds."""
    loaded = T.alloc_fragment(tile.shape, box.array.dtype)
    load_unconverted(box, loaded, bulk, staged)
    T.copy(loaded, tile)


@T.macro
def store_converted(box, tile):
    """A guarded copy that converts is not unrolled, which puts the tile in local memory."""
    stored = T.alloc_fragment(tile.shape, box.array.dtype)
    T.copy(tile, stored)
    T.copy(stored, box.corner(), disable_tma=True)


@T.macro
def alloc_staging(shape, dtype):
    """Swizzled where it can be, since a product's threads would otherwise meet in a few banks."""
    staging = T.alloc_shared(shape, dtype)
    if len(shape) == 2 and shape[0] % 8 == 0 and shape[1] * dtype.bytes % 32 == 0 and dtype.bits <= 32:
        T.annotate_layout({staging: tilelang.layout.make_swizzled_layout(staging)})
    return staging


@T.macro
def load_staged(box, tile, bulk):
    arrived = alloc_staging(box.extents, box.array.dtype)
    load_unconverted(box, arrived, bulk, False)
    T.copy(arrived, tile)


def staging_for_stores(shape, dtype):
    """A kernel's stores take turns in one buffer. TileLang shares none between those of a pipelined loop."""
    buffers = STAGING.setdefault(Builder.current(), {})
    if (key := (*shape, dtype)) not in buffers:
        buffers[key] = alloc_staging(shape, dtype)
    return buffers[key]


@T.macro
def store_staged(box, tile):
    leaving = staging_for_stores(box.extents, box.array.dtype)
    T.copy(tile, leaving)
    T.copy(leaving, box.corner(), disable_tma=True)


@T.macro
def load_elements(box, tile):
    for counters in T.Parallel(*tile.shape):
        lanes = as_tuple(counters)
        tile[lanes] = T.if_then_else(box.holds(lanes), box.array[box.address(lanes)], T.cast(0, tile.dtype))


@T.macro
def store_elements(box, tile):
    for counters in T.Parallel(*tile.shape):
        lanes = as_tuple(counters)
        if box.holds(lanes):
            box.array[box.address(lanes)] = T.cast(tile[lanes], box.array.dtype)


def as_tuple(counters):
    return (counters,) if isinstance(counters, tvm.tirx.Var) else tuple(counters)


class Box:
    """Only T.copy is fetched ahead. It takes a view, whose shape and strides may name nothing but arguments."""

    def __init__(self, tile, array, offset, shape, strides, start, may_start_before):
        self.array = array
        self.offset = written_out(offset)
        self.extents = list(map(int, tile.shape))
        self.shape = [None if size is None else written_out(size) for size in shape]
        self.strides = list(map(written_out, strides))
        self.start = list(map(with_remainders_hidden, start)) if may_start_before else start
        self.may_start_before = may_start_before
        self.shape = [None if self.is_inside(axis) else size for axis, size in enumerate(self.shape)]

    def is_inside(self, axis):
        """Whether the box is known to stay within the array along this axis."""
        if self.shape[axis] is None:
            return True
        start = written_out(self.start[axis])
        ends_inside = bounds_of(start + self.extents[axis] - self.shape[axis]).max_value <= 0
        return ends_inside and not (self.may_start_before and bounds_of(start).min_value < 0)

    def indices(self, lanes):
        return [T.cast(start, T.int64) + lane for start, lane in zip(self.start, lanes, strict=True)]

    def address(self, lanes):
        return sum((index * step for index, step in zip(self.indices(lanes), self.strides, strict=True)), self.offset)

    def holds(self, lanes):
        pairs = zip(self.indices(lanes), self.shape, strict=True)
        tests = [T.And(index >= 0, index < size) for index, size in pairs if size is not None]
        return functools.reduce(T.And, tests, T.bool(True))

    def has_two_ends(self, axis):
        """Whether the array may both start and end inside the box."""
        extent = self.extents[axis]
        is_aligned = known_factor(written_out(self.start[axis]), extent) == extent
        return self.may_start_before and self.shape[axis] is not None and not is_aligned

    def suits_copy(self):
        """It checks no bound along an axis one element long."""
        sizes = [size for axis, size in enumerate(self.shape) if self.has_two_ends(axis)]
        return 1 not in self.extents and all(map(is_of_arguments, (*sizes, *self.strides)))

    def suits_staging(self):
        return self.array.dtype.bits >= 16

    def corner(self):
        """In a view whose first axis counts the offset. Its others are as long as the box, and end with the array."""
        offset = self.offset
        sizes = list(self.extents)
        corner = list(self.start)
        for axis, (extent, size, step) in enumerate(zip(self.extents, self.shape, self.strides, strict=True)):
            start = written_out(self.start[axis])
            if self.has_two_ends(axis):
                sizes[axis] = as_count(size, 2**31 - 16) if dtype_of(corner[axis]) == T.int32 else size
                continue
            beyond = T.int64(0) if size is None else start + extent - size
            if self.may_start_before and size is not None:
                beyond = T.max(beyond, -start)
            corner[axis] = as_count(beyond, extent)
            offset += (start - corner[axis]) * step
        view = T.StridedTensor((0, *sizes), (T.int64(1), *self.strides), self.array.dtype, data=self.array.data)
        return view[(offset, *corner)]

    def suits_tma(self):
        """The host has to describe the array, with contiguous rows, each a multiple of 16 bytes after the last."""
        offset, sizes, corner = self.bulk_place()
        has_rows = 1 not in self.extents and tvm.tirx.analysis.expr_deep_equal(self.strides[-1], T.int64(1))
        moves = (offset, *self.strides[:-1], written_out(corner[-1]))
        is_aligned = all(known_factor(each, 16) * self.array.dtype.bytes % 16 == 0 for each in moves)
        is_aligned = (
            is_aligned and math.prod(self.extents) * self.array.dtype.bytes % 128 == 0
        )  # as each stage has to be
        return has_rows and is_aligned and is_natural(offset) and all(map(is_host_size, (*sizes, *self.strides)))

    def bulk_place(self):
        """An offset, a shape and a start, in which an axis with no bound is as long as the box."""
        offset = self.offset
        sizes = list(self.shape)
        corner = list(self.start)
        for axis, size in enumerate(self.shape):
            if size is None:
                offset += written_out(corner[axis]) * self.strides[axis]
                sizes[axis] = T.int64(self.extents[axis])
                corner[axis] = 0
        return offset, sizes, corner

    def bulk_corner(self):
        """An offset is counted by an axis of its own, in steps of 16 bytes."""
        offset, sizes, corner = self.bulk_place()
        strides = self.strides
        if not tvm.tirx.analysis.expr_deep_equal(offset, T.int64(0)):
            step = T.int64(16 // self.array.dtype.bytes)
            sizes, strides, corner = [T.int64(2**31 - 1), *sizes], [step, *strides], [offset // step, *corner]
        return T.StridedTensor(sizes, strides, self.array.dtype, data=self.array.data)[tuple(corner)]


def parts_of(value):
    parts = []
    tvm.tirx.stmt_functor.post_order_visit(value, parts.append)
    return parts


def bounds_of(value):
    return tvm.arith.Analyzer().const_int_bound(value)


def with_remainders_hidden(start):
    """T.copy would take a remainder never to be negative, and not check where its box starts."""
    if not any(isinstance(part, tvm.tirx.Mod) for part in parts_of(written_out(start))):
        return start
    factor = known_factor(start, 1024)
    return c_cast(start, start.dtype) // factor * factor


def written_out(value):
    """An integer as an int64, in terms of the arguments, the block's indices and what it has loaded."""
    return without_names(T.cast(value, T.int64))


def without_names(value):
    meanings = {}
    for name in filter(T.has_let_value, tvm.tirx.analysis.undefined_vars(value)):
        meaning = T.get_let_value(name)
        if not any(isinstance(part, tvm.tirx.BufferLoad) for part in parts_of(meaning)):
            meanings[name] = without_names(meaning)
    return tvm.tirx.stmt_functor.substitute(value, meanings)


def is_of_arguments(value):
    return not any(map(T.has_let_value, tvm.tirx.analysis.undefined_vars(value)))


def is_host_size(value):
    """Whether it is a sum of products of the arguments, and so positive where they are."""

    def is_plain(part):
        if isinstance(part, T.IntImm):
            return int(part) > 0
        is_specialized = isinstance(part, T.FloorDiv) and part.b == 16
        return is_specialized or isinstance(part, tvm.tirx.Var | T.Add | T.Mul | T.Cast)

    return is_of_arguments(value) and all(map(is_plain, parts_of(value)))


def is_natural(value):
    """Whether it cannot be negative, if no argument is."""
    kinds = tvm.tirx.Var | T.Add | T.Mul | T.Cast | T.FloorDiv | T.FloorMod | tvm.tirx.Div | tvm.tirx.Mod

    def is_plain(part):
        if isinstance(part, T.IntImm):
            return int(part) >= 0
        if isinstance(part, tvm.tirx.Call):  # a `c_cast`, of an offset that must not overflow anyway
            return isinstance(part.args[0], tvm.tirx.StringImm) and part.args[0].value == f"{part.dtype}_t"
        return isinstance(part, kinds | tvm.tirx.StringImm)

    return is_of_arguments(value) and all(map(is_plain, parts_of(tvm.arith.Analyzer().simplify(value))))


def hidden_cast(cast):
    return c_cast(cast.value, cast.dtype) if kind_of(cast.dtype) == kind_of(cast.value.dtype) == 1 else cast


def as_count(value, most):
    """An int64, cut to 0...most, as an int32. With a T.cast in its bounds, a copy would fetch 4 bytes at a time."""
    if isinstance(value, T.IntImm):
        return max(min(int(value), most), 0)
    factor = known_factor(value, math.gcd(most, 16))
    statement = tvm.tirx.Evaluate(T.max(T.min(value, most), 0))
    hidden = tvm.tirx.stmt_functor.ir_transform(statement, None, hidden_cast, ["tirx.Cast"])
    return T.max(c_cast(hidden.value, T.int32) // factor, 0) * factor
