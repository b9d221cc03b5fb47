"""Plain counterparts of what host code takes from Triton."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


def cdiv(x: Any, y: Any) -> Any:
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> Any:
    return 0 if n <= 0 else 1 << (int(n) - 1).bit_length()


def set_allocator(allocator: Callable[..., Any]) -> None:
    """Only Triton's own kernels allocate scratch memory."""
    if "triton" in sys.modules:
        sys.modules["triton"].set_allocator(allocator)


@dataclass
class TensorDescriptor:
    """Says how a kernel is to cut a tensor's memory into blocks."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        if not len(self.shape) == len(self.strides) == len(self.block_shape):
            raise ValueError("a descriptor's shape, strides and block shape must have one rank")
        if self.strides[-1] != 1:
            raise ValueError("a descriptor's last axis must be contiguous")

    @staticmethod
    def from_tensor(tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> "TensorDescriptor":
        return TensorDescriptor(tensor, tensor.shape, tensor.stride(), block_shape, padding)
