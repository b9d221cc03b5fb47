"""Gives strides their values, and makes an array of the elements that a kernel touches."""

import math
import random
from collections.abc import Mapping, Sequence

import numpy as np

from translate.gate.case import Array, ArrayInput

Strides = dict[str, int]
Levels = dict[str, list[str]]  # for each array, the parameters that are its strides, innermost first
_LOOSE_BITS = 30  # that one array's strides share
_MOST_BITS = 15  # of one axis
_ALIGNED = 16
_WIDE_GAP = 2**13
_MOST_HALVINGS = 10


def loose(levels: Levels, has_own_row: Mapping[str, bool]) -> Strides:
    """So far apart that an offset tells each index. `has_own_row` is whether part of an offset has no stride."""
    extents = {}
    for name, strides in levels.items():
        room = 2 ** min(_LOOSE_BITS // (len(strides) + has_own_row[name]), _MOST_BITS)
        extents[name] = [room if has_own_row[name] else 1, *(room for _ in strides)]
    return nested(levels, extents, "packed", random.Random(0))


def nested(levels: Levels, extents: Mapping[str, Sequence[int]], layout: str, generator: random.Random) -> Strides:
    """Strides under which no two elements meet. An array's `extents` start with that of the part with no stride."""
    strides: Strides = {}
    for _ in range(max(map(len, levels.values()), default=0)):  # arrays may share strides
        for array, names in levels.items():
            reach = extents[array][0]
            for name, extent in zip(names, extents[array][1:], strict=True):
                if strides.get(name, 0) < reach:
                    strides[name] = _padded(reach, layout, generator)
                reach += strides[name] * (extent - 1)
    return strides


def _padded(reach: int, layout: str, generator: random.Random) -> int:
    """Each array gets other gaps, so that two strides cannot be swapped unseen."""
    if layout == "packed" or (reach == 1 and layout != "strided"):
        return reach
    if layout in ("aligned", "huge"):
        return -(-reach // _ALIGNED) * _ALIGNED + _ALIGNED * generator.randrange(3)
    return reach + generator.randrange(1, 3) if reach == 1 else reach + generator.randrange(1, 8) | 1


def extents_of(offsets: Array, strides: Sequence[int]) -> list[int]:
    """How far the offsets go with no stride, and then along each of these, which ascend."""
    found = []
    for stride in reversed(strides):
        indices, offsets = np.divmod(offsets, stride) if stride > 0 else (0 * offsets, offsets)
        found.append(int(indices.max(initial=0)) + 1)
    return [int(offsets.max(initial=0)) + 1, *reversed(found)]


def huge_strides(extent: int) -> list[int]:
    """They fit 32 bits. With the first, the last row along an axis starts past 2**31. With the other it ends there."""
    edge = (2**31 - 1) // (extent - 1)
    return [(edge + 2 * _ALIGNED) // _ALIGNED * _ALIGNED, edge] if extent > 2 else [edge]


def shape_for(offsets: Array, strides: Sequence[int], is_transposed: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A shape and strides that hold these offsets, and leave out the gaps between rows."""
    pitches = sorted({stride for stride in strides if stride > 1})
    axes = [(extent, pitch) for extent, pitch in zip(extents_of(offsets, pitches), [1, *pitches], strict=True)]
    shape, steps = zip(*reversed([each for each in axes if each[0] > 1] or axes[:1]), strict=True)
    span = int(offsets.max(initial=0)) + 1
    if math.prod(shape) < span:
        return shape, steps
    return ((2, span // 2), (1, 2)) if is_transposed and span % 2 == 0 else ((span,), (1,))


def sparse_shape_for(offsets: Array) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The same for offsets in clusters far apart. Each outer axis lays the later half of those over the earlier."""
    pitches: list[int] = []
    offsets = np.unique(np.append(offsets, 0))
    while (starts := offsets[1:][np.diff(offsets) > _WIDE_GAP]).size and len(pitches) < _MOST_HALVINGS:
        pitches.append(int(starts[starts.size // 2]))
        offsets = np.unique(np.where(offsets < pitches[-1], offsets, offsets - pitches[-1]))
    return (*(2 for _ in pitches), int(offsets[-1]) + 1), (*pitches, 1)


def filled(table: Array, shape: tuple[int, ...], strides: tuple[int, ...], start: int) -> ArrayInput:
    offsets = sum(axis * stride for axis, stride in zip(np.ogrid[tuple(map(slice, shape))], strides, strict=True))
    return ArrayInput(table.dtype.name, shape, strides, table[offsets % table.size], start)
