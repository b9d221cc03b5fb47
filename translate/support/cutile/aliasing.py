"""For a kernel that may be passed one tensor twice, which cuTile would not expect."""

from collections.abc import Sequence
from typing import Any

import cuda.tile as ct
import torch


def may_alias(array, aliased, bit):
    """cuTile keeps the accesses of an array that is made from a pointer in order with all others."""
    if aliased >> bit & 1:
        return ct.Array.from_foreign(array.foreign_pointer, array.shape, (1,))
    return array


def storage_of(pointer: Any) -> int | None:
    tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
    return tensor.untyped_storage().data_ptr() if isinstance(tensor, torch.Tensor) else None


def aliased(written: Sequence[Any], others: Sequence[Any]) -> int:
    """A bit for each written array, which is set if it lies in the storage of any other."""
    storages = [storage_of(each) for each in (*written, *others)]
    return sum(1 << bit for bit, each in enumerate(storages[: len(written)]) if each and storages.count(each) > 1)
