"""Leaves attention to whichever kernels torch picks for it."""

from collections.abc import Sequence
from typing import Any

import torch


def attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, has_backward: bool, **options: Any) -> Any:
    """The result, and the same with a graph of its own for `attend_backward`."""
    inputs = [each.detach().requires_grad_(has_backward) for each in (query, key, value)]
    is_grouped = bool(query.shape[1] != key.shape[1])
    with torch.enable_grad():
        record = torch.nn.functional.scaled_dot_product_attention(*inputs, enable_gqa=is_grouped, **options)
    if record.grad_fn:
        record.grad_fn.metadata["inputs"] = inputs
    return record.detach(), record


def attend_backward(record: Any, gradient: torch.Tensor) -> Sequence[torch.Tensor]:
    """That graph lives as long as the caller's, which may be retained."""
    return torch.autograd.grad(record, record.grad_fn.metadata["inputs"], gradient, retain_graph=True)
