"""Integers that suit what a kernel does with them: indices, lengths, offsets, or plain data."""

import math

import numpy as np

from translate.gate.case import Array
from translate.gate.values import any_integers

_MOST_DRAWN = 2**24 + 1  # a longer tensor repeats them


def filled(dice: np.random.Generator, fill: str, shape: tuple[int, ...], limit: int, step: int, dtype: str) -> Array:
    """Integers for an axis of `limit` elements, of which a tile spans `step`."""
    count = math.prod(shape)
    if fill == "bits":
        return np.resize(any_integers(dice, [min(count, _MOST_DRAWN)], dtype), shape)
    if fill in ("wide", "small", "ones", "lengths", "indices"):
        ranges = {"wide": (0 if dtype.startswith("u") else -99, 99)}
        ranges |= {"small": (0, 2), "ones": (1, 1), "lengths": (max(limit // 3, 1), limit), "indices": (0, limit - 1)}
        if count > _MOST_DRAWN:  # each is drawn in 64 bits, which would not fit in memory
            return np.resize(dice.integers(*ranges[fill], _MOST_DRAWN, endpoint=True).astype(dtype), shape)
        return dice.integers(*ranges[fill], shape, endpoint=True)
    if fill == "mask":
        return dice.random(shape) < 0.7
    if fill == "indices with holes":
        holes = dice.permutation(count).reshape(shape) < (max(count // 5, 1) if count > 1 else 0)
        return np.where(holes, -1, dice.integers(0, limit, shape))
    if fill == "strays":
        return dice.integers(-max(limit // 3, 1), limit + max(limit // 3, 1), shape, endpoint=True)
    if fill == "once":
        return dice.permutation(np.concatenate([dice.permutation(limit), np.full(count, -1)])[:count]).reshape(shape)
    if fill == "absent":
        return np.full(shape, -1)
    if fill == "distinct":
        return np.resize(dice.permutation(limit), shape)
    if fill == "ramp":
        return (np.arange(count) * limit // count).reshape(shape)
    # What is left are the starts of segments, ascending. Offsets also hold the end of the last.
    grain = step if "aligned" in fill else 1
    has_end = "offsets" in fill
    segments = count - 1 if has_end else count
    cuts = (np.arange(count) + dice.uniform(-0.45, 0.45, count)) * limit / max(segments, 1)
    values = np.clip(np.round(cuts / grain), 0, limit // grain).astype(np.int64) * grain
    if has_end:
        values[-1] = limit // grain * grain
    values[0] = 0
    return values.reshape(shape)
