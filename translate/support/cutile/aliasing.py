"""For a kernel that may be passed one tensor twice, which cuTile would not expect."""

from collections.abc import Sequence
from typing import Any

import cuda.tile as ct
import torch


def may_be(array, other):
    """The same array, as one that cuTile cannot tell from the other. It then keeps their accesses in order."""
    pointer = array.foreign_pointer
    if array.dtype == other.dtype:
        pointer = pointer if ct.bid(0) >= 0 else other.foreign_pointer
    else:  # this way loses its alignment
        pointer = ct.where(ct.bid(0) >= 0, pointer, pointer)
    return ct.Array.from_foreign(pointer, array.shape, (1,))


def with_aliases(arrays, firsts):
    return tuple(
        arrays[n] if firsts[n] == n else may_be(arrays[n], arrays[firsts[n]])
        for n in ct.static_iter(range(len(arrays)))
    )


def storages_of(pointers: Sequence[Any]) -> list[int]:
    """A number for each, which is the same where storages overlap, as those of DLPack's views can."""
    numbers = list(range(len(pointers)))
    spans = []
    for position, pointer in enumerate(pointers):
        tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
        if isinstance(tensor, torch.Tensor):
            storage = tensor.untyped_storage()
            spans.append((storage.data_ptr(), storage.nbytes(), position))
    number = end = 0
    for start, size, position in sorted(spans):
        if start >= end:
            number = position
        numbers[position] = number
        end = max(end, start + size)
    return numbers


def aliases(written: Sequence[Any], others: Sequence[Any]) -> tuple[int, ...] | None:
    """For each array, the position of the first written one in its storage, or its own. None if all have their own."""
    storages = storages_of([*written, *others])
    if len(set(storages)) == len(storages):
        return None
    changed = storages[: len(written)]
    firsts = tuple(changed.index(each) if each in changed else n for n, each in enumerate(storages))
    return firsts if len(set(firsts)) < len(firsts) else None
