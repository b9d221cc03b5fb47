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


def storage_span(pointer: Any) -> tuple[int, int]:
    """Where its storage starts and ends. Two storages may overlap, as those of DLPack's views do."""
    tensor = pointer if isinstance(pointer, torch.Tensor) else getattr(pointer, "base", None)
    if not isinstance(tensor, torch.Tensor):
        return 0, 0
    storage = tensor.untyped_storage()
    start = storage.data_ptr()
    return start, start + storage.nbytes()


def aliases(written: Sequence[Any], others: Sequence[Any]) -> tuple[int, ...] | None:
    """For each array, the position of the first written one in its memory, or its own. None if all have their own."""
    spans = list(map(storage_span, (*written, *others)))
    firsts = None
    for position, (start, end) in enumerate(spans[: len(written)]):
        for other, (other_start, other_end) in enumerate(spans):
            if other_start < end and start < other_end and other != position:
                firsts = firsts or list(range(len(spans)))
                joined = firsts[position], firsts[other]
                firsts = [min(joined) if each in joined else each for each in firsts]
    return tuple(firsts) if firsts else None
