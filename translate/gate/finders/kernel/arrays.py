"""Fills and lays out one array."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from translate.gate.case import Array, ArrayInput, has_room_for_huge_strides, is_float, numpy_dtype, packed_strides
from translate.gate.values import floats


def make_array(name: str, seed: int, dtype: str, shape: Sequence[int], fill: str, layout: str) -> ArrayInput:
    """The first elements stay the same as the shape grows, so what an array of indices asks of others settles."""
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    count = math.prod(shape)
    values = None
    if fill:
        flat = floats(random, [count], fill, dtype) if is_float(dtype) else _integers(random, count, fill, dtype)
        values = flat.astype(numpy_dtype(dtype)).reshape(shape)
    strides, offset = _layout(np.random.default_rng([seed, len(name), *name.encode()]), tuple(shape), layout)
    array = ArrayInput(dtype, tuple(shape), strides, values, offset * numpy_dtype(dtype).itemsize)
    return with_huge_stride(array) if layout == "huge" else array


def with_huge_stride(array: ArrayInput) -> ArrayInput:
    """It fits 32 bits, and the last offsets do not. Two of them, since an array may be longer than is needed."""
    axis = next((axis for axis, size in enumerate(array.shape) if 2 < size <= 4096), None)
    if axis is None or not has_room_for_huge_strides():
        return array
    stride = (2**31 // max(array.shape[axis] - 2, 2) + 32) // 16 * 16
    return replace(array, strides=(*array.strides[:axis], stride, *array.strides[axis + 1 :]))


def with_swapped(array: ArrayInput, old: Any, new: Any) -> ArrayInput:
    if array.values is None:
        return array
    with np.errstate(all="ignore"):
        values = np.where(array.values == old, np.float64(new), array.values.astype(np.float64))
        return replace(array, values=values.astype(array.values.dtype))


def _integers(random: np.random.Generator, count: int, fill: str, dtype: str) -> Array:
    if dtype == "bool":
        return random.random(count) < 0.6
    if fill == "sorted":
        steps = np.maximum((random.random(count) * 28).astype(np.int64) - 4, 0)
        steps[:1] = 0  # offsets start at 0
        steps[17:] //= 9  # and a long array of them stays within reach
        return np.cumsum(steps)
    if fill == "distinct":
        return np.arange(count) ^ 1
    low, high = {"small": (0, 3), "signed": (-9, 30), "lengths": (1, 60), "wide": (-100, 100), "ones": (1, 2)}[fill]
    return (random.random(count) * (high - low)).astype(np.int64) + low


def _layout(random: np.random.Generator, shape: tuple[int, ...], layout: str) -> tuple[tuple[int, ...], int]:
    """Strides, and an offset from an aligned address, in elements."""
    if layout == "packed" or not shape:
        return packed_strides(shape), 0
    if layout == "aligned":
        return packed_strides((*shape[:-1], shape[-1] // 16 * 16 + 16 * int(random.integers(1, 3)))), 0
    if layout == "spaced":  # aligned like the last, but with gaps inside a row
        return (*packed_strides((*shape[:-1], shape[-1] // 8 * 16 + 16))[:-1], 2), 0
    if layout == "odd":
        return packed_strides([(size + int(random.integers(0, 3))) | 1 for size in shape]), 1
    order, step = np.arange(len(shape)), 1
    if layout == "strided":
        order = random.permutation(len(shape))
        least = 2 if order[-1] == len(shape) - 1 else 1  # the last axis never has a stride of 1
        step = int(random.integers(least, 4))
    permuted = packed_strides([shape[axis] + 1 for axis in order])
    strides = [step * permuted[int(np.flatnonzero(order == axis)[0])] for axis in range(len(shape))]
    return tuple(strides), 0
