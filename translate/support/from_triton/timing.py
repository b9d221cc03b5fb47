"""Copies arrays for a timed run of a kernel that takes pointers. It replaces a part of `timing`."""

from collections.abc import Sequence
from typing import Any

import torch

from translate.support.shared.timing import overlapping, replaced, span, stand_ins, tensors_in


def with_copies(arguments: Sequence[Any], updates: Sequence[Any], writes: Sequence[Any] = ()) -> list[Any]:
    """The arguments, with copies of those in `updates`, and blank memory for the others in `writes`."""
    # A pointer can reach back from its tensor, so a copy starts where the storage does.
    tensors = {id(each): each for each in tensors_in(arguments) if each.numel()}
    wholes = {key: from_storage_start(each) for key, each in tensors.items()}
    updated = {id(wholes.get(id(each))) for each in tensors_in(updates)}
    written = updated | {id(wholes.get(id(each))) for each in tensors_in(writes)}
    memories: dict[int, torch.Tensor] = {}
    for group in overlapping(list(wholes.values())):
        if not written.isdisjoint(map(id, group)):
            memories |= stand_ins(group, keeps_values=len(group) > 1 or id(group[0]) in updated)
    copies = {}
    for key, tensor in tensors.items():
        if id(wholes[key]) in memories:
            start = memories[id(wholes[key])][tensor.storage_offset() :]
            copies[key] = start.as_strided(tensor.shape, tensor.stride())
    return [replaced(each, copies) for each in arguments]


def from_storage_start(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().as_strided((tensor.storage_offset() + span(tensor),), (1,), 0)
