"""The part of TileLang that the random kernels use, in NumPy. It says which side is right where two GPU runs differ."""

import contextlib
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch


class Elements(np.ndarray):
    """Loaded values that know where they came from, since an atomic takes its place as a load."""

    tensor: "Tensor"
    indices: np.ndarray


class Tensor:
    """An access outside it reads zero and writes nothing."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def inside(self, indices: np.ndarray) -> np.ndarray:
        return (indices >= 0) & (indices < len(self.values))

    def __getitem__(self, indices: np.ndarray) -> Elements:
        mask = self.inside(indices)
        loaded = np.where(mask, self.values[np.where(mask, indices, 0)], 0).view(Elements)
        loaded.tensor, loaded.indices = self, indices
        return loaded

    def __setitem__(self, indices: np.ndarray, values: np.ndarray) -> None:
        mask = self.inside(indices)
        self.values[indices[mask]] = values[mask]


def atomic_add(place: Elements, values: np.ndarray) -> None:
    indices = np.broadcast_to(place.indices, values.shape)
    mask = place.tensor.inside(indices)
    np.add.at(place.tensor.values, indices[mask], values[mask])


def names(blocks: Collection[int]) -> dict[str, Any]:
    """Stand in for `tilelang` and its language. A program runs only these blocks."""
    language = SimpleNamespace(
        int32=np.int32,
        uint32=np.uint32,
        Tensor=lambda shape, dtype: Tensor,
        alloc_fragment=np.zeros,
        Parallel=lambda count: [np.arange(count, dtype=np.int32)],
        serial=range,
        ceildiv=lambda a, b: -(-a // b),
        truncdiv=lambda a, b: (a - np.fmod(a, b)) // b,
        truncmod=np.fmod,
        cast=lambda value, dtype: np.asarray(value).astype(dtype),
        if_then_else=np.where,
        min=np.minimum,
        atomic_add=atomic_add,
    )

    def prim_func(main: Callable[..., None]) -> Callable[..., None]:
        def program(*arguments: Any) -> None:
            *tensors, n = arguments
            copies = {tensor: tensor.cpu() for tensor in tensors}
            for block in blocks:
                language.Kernel = lambda *_, block=block, **__: contextlib.nullcontext(np.int32(block))
                with np.errstate(over="ignore"):
                    main(*(Tensor(copies[tensor].numpy()) for tensor in tensors), np.int32(n))
            for tensor, copy in copies.items():
                torch.Tensor.copy_(tensor, copy)

        return program

    language.prim_func = prim_func
    return {"T": language, "tilelang": SimpleNamespace(jit=lambda factory: factory)}
