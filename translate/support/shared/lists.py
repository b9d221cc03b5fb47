"""Passes a list of arrays to a kernel, as a table in device memory."""

import functools
import math
from collections.abc import Sequence

import torch

TABLES_IN_GRAPHS: list[torch.Tensor] = []  # a CUDA graph reads them on every replay


@functools.lru_cache(1024)
def upload(numbers: tuple[object, ...], device: torch.device) -> torch.Tensor:
    return torch.tensor(numbers, device=device)


def table_of(numbers: tuple[object, ...], device: torch.device) -> torch.Tensor:
    table = upload(numbers, device)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        TABLES_IN_GRAPHS.append(table)
    return table


def list_rows(arrays: Sequence[torch.Tensor]) -> tuple[tuple[int, ...], ...]:
    """The address, shape and strides of each array."""
    if any(each.dtype != arrays[0].dtype or each.dim() != arrays[0].dim() for each in arrays):
        raise TypeError("the arrays of a list or tuple must have one dtype and one rank")
    return tuple((each.data_ptr(), *each.shape, *each.stride()) for each in arrays)


def list_layout(rows: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """For each column: 1 if all its numbers are 1, 16 if all are multiples of 16, and otherwise 0."""
    columns = zip(*rows, strict=True)
    return tuple(1 if set(column) == {1} else 16 * (math.gcd(*column, 16) == 16) for column in columns)
