"""Makes cases of the launches that host code makes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from translate.gate import tensors
from translate.gate.case import ArrayInput, Case, map_arrays, named_arrays
from translate.gate.finders.host_calls.making import MOST_ELEMENTS, TooLarge

_MOST_BLOCKS = 160  # of a launch to check, all of which are simulated
_LARGEST_TIMED = 2**31  # elements of a tensor


def to_check(kernel: str, grid: Sequence[int], arguments: dict[str, Any]) -> Case:
    sizes = (each.numel() for _, each in named_arrays(arguments, torch.Tensor))
    if math.prod(grid) > _MOST_BLOCKS or max(sizes, default=0) > MOST_ELEMENTS:
        raise TooLarge(kernel)
    case = tensors.snapshot(kernel, 0, tensors.as_grid(grid), arguments)
    return replace(case, is_example=False, blocks=math.prod(grid))


def to_time(kernel: str, grid: Sequence[int], arguments: dict[str, Any]) -> Case | None:
    """With no values. Integers may have been meant to come from an earlier kernel, and wrong ones are unsafe to run."""
    if not all(_is_data(each) for _, each in named_arrays(arguments, torch.Tensor)):
        return None
    case = tensors.snapshot(kernel, 0, tensors.as_grid(grid), map_arrays(arguments, torch.Tensor, _without_values))
    return replace(case, is_example=False) if is_plain(case.arguments) else None


def _is_data(tensor: torch.Tensor) -> bool:
    """Floats, whose place in their storage does not matter."""
    is_whole = tensor.untyped_storage().nbytes() == tensor.nbytes
    return tensor.is_floating_point() and is_whole and tensor.numel() <= _LARGEST_TIMED


def _without_values(name: str, tensor: torch.Tensor) -> ArrayInput:
    return ArrayInput(tensors.dtype_name(tensor), tuple(tensor.shape), tensor.stride(), None)


def is_plain(arguments: dict[str, Any]) -> bool:
    """Whether another worker can have them, as it cannot a function that is passed to a kernel."""
    values = (value for _, value in named_arrays(arguments, object))
    return all(type(each).__module__ in ("builtins", Case.__module__) and not callable(each) for each in values)
