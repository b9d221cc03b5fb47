"""What a kernel reads in ways that only Triton has: a pointer as something else, and the default precision."""

import os
from typing import Any

import torch

from translate.support.from_triton.arguments import as_bytes_of, checked_scalar, flat_view


def number_or_zero(dtype: str, name: str, value: Any) -> Any:
    """Where it is given a tensor, the kernel leaves the number alone."""
    return checked_scalar(dtype, name, value if isinstance(value, int | float) else 0)


def is_true(value: Any) -> bool:
    """As a kernel tests it. An empty tensor's pointer is null."""
    return value.numel() > 0 if isinstance(value, torch.Tensor) else bool(value)


def defaults_to_tf32() -> bool:
    """Whether a product of float32 tiles is in TF32 where the kernel names no precision, as it is in Triton."""
    return (os.environ.get("TRITON_F32_DEFAULT") or "tf32") == "tf32"


def viewed_as(pointer: Any, dtype: torch.dtype) -> Any:
    """The memory behind a cast pointer. None or a number stands for an array that the kernel leaves alone."""
    return as_bytes_of(flat_view(pointer), dtype) if isinstance(pointer, torch.Tensor) else 0
