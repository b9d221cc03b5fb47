"""Moves tiles between arrays and the Unified Buffer: by DMA where that can, and otherwise by the vector unit."""

import math

import tilelang
import tilelang.ascend.language as T


def threads_for(shape):
    return min(max(math.prod(map(int, shape)) // 8 // 32 * 32, 32), 512)


class Box:
    """A part of an array, from a corner that is not negative. It lies along `axes`, which are the last by default."""

    def __init__(self, array, corner, shape, axes):
        self.array = array
        self.corner = corner
        self.shape = tuple(map(int, shape))
        self.axes = axes or range(len(corner) - len(shape), len(corner))

    def index(self, position):
        steps = dict(zip(self.axes, as_index(position), strict=True))
        return tuple(start + steps.get(axis, 0) for axis, start in enumerate(self.corner))

    def region(self):
        sizes = dict(zip(self.axes, self.shape, strict=True))
        spans = (slice(start, start + sizes.get(axis, 1)) for axis, start in enumerate(self.corner))
        return self.array[tuple(spans)]

    def has(self, position):
        """Whether the array reaches that far into the box."""
        tests = [index < size for index, size in zip(self.index(position), self.array.shape, strict=True)]
        return tilelang.tvm.tirx.all(*tests)

    def is_whole(self):
        if any(size > known(self.array.shape[axis]) for axis, size in zip(self.axes, self.shape, strict=True)):
            return False  # TileLang would conclude from the test that the corner is negative
        return self.has([size - 1 for size in self.shape])

    def suits_dma(self):
        """DMA moves one or more rows of neighbouring elements. In a buffer, each starts on 32 bytes."""
        strides = [self.array.strides[axis] for axis in self.axes]
        if len(strides) > 2 or self.array.dtype == T.bool or self.shape[-1] * self.array.dtype.bits % 256:
            return False
        if any(stride.dtype != T.int32 for stride in strides):  # the array is too large for its offsets
            return False
        *pitch, step = map(known, strides)
        is_last = self.axes[-1] == len(self.corner) - 1
        return step == 1 and is_last and all(each >= min(self.shape[-1], known(self.array.shape[-1])) for each in pitch)


def known(size):
    """Only an array out of a list has sizes that are not."""
    return int(size) if isinstance(size, T.IntImm) else math.inf


def as_index(position):
    return (position,) if isinstance(position, tilelang.tvm.ir.PrimExpr) else tuple(position)


@T.macro
def load_tile(array, corner, tile, axes=()):
    """Zeros stand for what lies outside the array. DMA would leave junk there, so it takes only whole boxes."""
    box = Box(array, corner, tile.shape, axes)
    if box.suits_dma() and box.is_whole():
        T.copy(box.region(), tile)
    else:
        with T.SimtVF(threads=threads_for(tile.shape)):
            for position in T.Parallel(*tile.shape):
                tile[as_index(position)] = array[box.index(position)]


@T.macro
def store_tile(tile, array, corner, axes=()):
    """Skips what lies outside the array."""
    box = Box(array, corner, tile.shape, axes)
    if box.suits_dma():
        T.copy(tile, box.region())
    else:
        with T.SimtVF(threads=threads_for(tile.shape)):
            for position in T.Parallel(*tile.shape):
                array[box.index(position)] = tile[as_index(position)]
