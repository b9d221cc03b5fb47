"""For inputs that kernels read where they lie, though their rows have gaps between them, as a slice's do."""

import math

import torch

from translate.support.shared.graphs import is_tracing
from translate.support.shared.timing import span


def is_read_in_place(tensor: torch.Tensor) -> bool:
    """Any other is packed first, and so is every input of a graph, whose strides may change."""
    if is_tracing() or tensor.is_neg() or tensor.stride(-1) != 1:
        return False
    return min(tensor.stride()) > 0 and max(span(tensor), *tensor.stride()) < 2**30


def span_and_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """As the kernels get it: how many elements it spans, and its strides but the last, which is 1."""
    if is_read_in_place(tensor):
        return span(tensor), *tensor.stride()[:-1]
    return tuple(math.prod(tensor.shape[axis:]) for axis in range(tensor.dim()))
