"""Elements narrower than a byte, and the scales of block-scaled products."""

import numpy as np

from translate.simulators import numbers
from translate.simulators.numbers import Tile


def packed(nibbles: Tile, axis: int = -1) -> Tile:
    """Two to a byte along an axis, the first in the low half."""
    codes = np.moveaxis(np.asarray(nibbles).astype(np.uint8) & 15, axis, -1)
    return np.moveaxis(codes[..., 0::2] | codes[..., 1::2] << 4, -1, axis)


def unpacked(pairs: Tile, axis: int = -1) -> Tile:
    """The inverse of `packed`."""
    bytes_ = np.moveaxis(np.asarray(pairs).astype(np.uint8), axis, -1)
    codes = np.stack([bytes_ & 15, bytes_ >> 4], -1)
    return np.moveaxis(codes.reshape(*bytes_.shape[:-1], -1), -1, axis)


def from_bits(bits: Tile, element: str) -> Tile:
    """The values of a float type of 8 bits or fewer."""
    return numbers.decode(np.asarray(bits).astype(np.uint8).view(numbers.storage(element)), element)


def scaled(values: Tile, scales: Tile, axis: int) -> Tile:
    """Each run of values along the axis, times its scale."""
    return values * np.repeat(scales, values.shape[axis] // scales.shape[axis], axis)
