"""The part of cuTile that the random kernels use, in NumPy. It says which side is right where two GPU runs differ."""

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch


class Tile(np.ndarray):
    """An array whose sizes are int32, as cuTile's are."""

    @property
    def shape(self) -> tuple[np.int32, ...]:
        return tuple(map(np.int32, super().shape))

    def slice(self, axis: int, start: int, stop: int) -> "Tile":
        return self[start:stop]


def _inside(array: Tile, indices: Any) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    indices = np.broadcast_arrays(*(indices if isinstance(indices, tuple) else (indices,)))
    mask = np.all([(index >= 0) & (index < size) for index, size in zip(indices, array.shape, strict=True)], 0)
    return tuple(np.where(mask, index, 0).astype(np.int64) for index in indices), mask


def gather(array: Tile, indices: Any, padding_value: int = 0) -> np.ndarray:
    points, mask = _inside(array, indices)
    return np.where(mask, np.asarray(array)[points], array.dtype.type(padding_value))[()]


def load(array: Tile, index: tuple[int], shape: tuple[int], padding_mode: Any = None) -> np.ndarray:
    return gather(array, index[0] * shape[0] + np.arange(shape[0]))


def store(array: Tile, index: tuple[int], tile: np.ndarray) -> None:
    (points,), mask = _inside(array, index[0] * len(tile) + np.arange(len(tile)))
    np.asarray(array)[points[mask]] = tile[mask]


def atomic_add(array: Tile, indices: np.ndarray, values: np.ndarray) -> None:
    (points,), mask = _inside(array, indices)
    np.add.at(np.asarray(array), points[mask], values[mask])


def cdiv(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def names(blocks: Collection[int]) -> dict[str, Any]:
    """Stands in for `cuda.tile`. Its launches run only these blocks, counted row by row."""
    ct = SimpleNamespace(gather=gather, load=load, store=store, atomic_add=atomic_add, cdiv=cdiv)
    for name in (
        "arange",
        "where",
        "minimum",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
    ):
        setattr(ct, name, getattr(np, name))
    ct.sum = lambda tile, axis: tile.sum(axis, tile.dtype)
    ct.kernel = lambda function: function
    ct.Constant = list
    ct.PaddingMode = SimpleNamespace(ZERO=0)

    def launch(stream: Any, grid: tuple[int, ...], kernel: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        *tensors, n, constant, tile = arguments
        copies = {tensor: tensor.cpu() for tensor in tensors}
        arrays = [copies[tensor].numpy().view(Tile) for tensor in tensors]
        ct.num_blocks = lambda axis: np.int32(grid[axis])
        for block in blocks:
            ct.bid = [np.int32(block % grid[0]), np.int32(block // grid[0])].__getitem__
            with np.errstate(over="ignore"):
                kernel(*arrays, np.int32(n), constant, tile)
        for tensor, copy in copies.items():
            torch.Tensor.copy_(tensor, copy)

    ct.launch = launch
    return {"ct": ct}
