"""Which elements a box of an array has. The same few layouts serve most accesses of a launch."""

from functools import lru_cache

import numpy as np

from translate.simulators.numbers import Tile


def span_inside(start: int, length: int, size: int) -> tuple[int, int]:
    """The first of a box's lanes that lies inside an axis, and the one after the last."""
    return min(max(-start, 0), length), min(max(size - start, 0), length)


@lru_cache(64)
def layout(shape: tuple[int, ...], steps: tuple[int, ...], spans: tuple[tuple[int, int], ...]) -> tuple[Tile, Tile]:
    """Each element's distance from a box's first, and whether it is within the spans: `np.True_` if all are."""
    lanes = np.ix_(*map(np.arange, shape))
    offsets = np.asarray(sum(each * step for each, step in zip(lanes, steps, strict=True)))
    mask = np.zeros(shape, bool)
    mask[tuple(slice(*span) for span in spans)] = True
    return offsets, np.True_ if mask.all() else mask
