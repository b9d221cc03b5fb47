"""Other ways in which a kernel reads an argument that is a pointer."""

from typing import Any

import torch

from translate.support.from_triton.arguments import as_bytes_of, checked_scalar, flat_view


def number_or_zero(dtype: str, name: str, value: Any) -> Any:
    """Where it is given a tensor, the kernel leaves the number alone."""
    return checked_scalar(dtype, name, value if isinstance(value, int | float) else 0)


def viewed_as(pointer: Any, dtype: torch.dtype) -> Any:
    """The memory behind a cast pointer. None or a number stands for an array that the kernel leaves alone."""
    return as_bytes_of(flat_view(pointer), dtype) if isinstance(pointer, torch.Tensor) else 0
