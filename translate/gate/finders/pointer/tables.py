"""The values behind a pointer. An array repeats a table, so they are known before its size is."""

import zlib
from functools import lru_cache

import numpy as np

from translate.gate.case import Array, is_float, numpy_dtype
from translate.gate.values import floats

PERIOD = 8 * 1021  # whole in every dtype that a pointer may be cast to, and a multiple of no likely stride
INTEGER_FILLS = (
    "whole tiles",
    "long",
    "short starts",
    "counting",
    "binary",
    "few",
    "indices",
    "small",
    "lengths",
    "starts",
    "spaced",
    "pairs",
    "single pairs",
    "places",
    "signed",
    "ones",
)
_FEW = 23  # rows of what a table of indices points into


@lru_cache(256)
def table(name: str, seed: int, dtype: str, fill: str, unit: int) -> Array:
    """`unit` is the size of a tile, by which lengths go."""
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if dtype == "bool":
        return np.asarray(random.random(PERIOD) < 0.6)
    values = floats(random, [PERIOD], fill, dtype) if is_float(dtype) else _integers(random, fill, unit)
    return np.asarray(values).astype(numpy_dtype(dtype))


def _integers(random: np.random.Generator, fill: str, unit: int) -> Array:
    positions = np.arange(PERIOD)
    lengths = random.integers(unit + 1, 2 * unit + 1, PERIOD)  # two tiles, of which the last is seldom whole
    lengths[1::3] = random.integers(max(unit // 2, 1), unit + 1, lengths[1::3].size)
    match fill:
        case "lengths":
            return lengths
        case "whole tiles":
            return unit * (1 + (positions % 3 == 2))
        case "long":
            return lengths + 3 * unit
        case "starts":  # of sequences that lie one after another
            return np.cumsum(lengths) - lengths
        case "short starts":  # of which some are empty
            steps = random.permuted(positions.reshape(-1, 4) % 4, axis=1).reshape(-1)
            steps[0] = max(steps[0], 1)
            return np.cumsum(steps) - steps
        case "spaced":  # the same for their tiles, of which there are at most three
            return positions * 3
        case "pairs":  # a sequence, and a tile of it
            return np.stack([positions // 2, positions % 2], 1).reshape(-1)[:PERIOD]
        case "single pairs":
            return np.stack([positions, 0 * positions], 1).reshape(-1)[:PERIOD]
        case "indices":  # neighbours differ, and none is far
            return (positions ^ 1) % _FEW
        case "counting":
            return positions
        case "places":  # all differ
            return (positions ^ 1) + 1
        case "bytes":  # finite and small as 8-bit floats
            return random.integers(0, 0x48, PERIOD) | random.integers(0, 2, PERIOD) << 7
        case "exponents":
            return random.integers(125, 130, PERIOD)
        case "bits":
            return random.integers(-(2**31), 2**31, PERIOD)
    low, high = {
        "binary": (0, 2),
        "small": (0, 4),
        "few": (1, 4),
        "signed": (-3, 9),
        "wide": (-100, 100),
        "ones": (1, 2),
    }[fill]
    return random.integers(low, high, PERIOD)
