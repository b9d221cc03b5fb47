"""Losses whose decompositions in torch leave out a check, or treat NaN otherwise than its kernels do."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import _reduction


def _reduced(losses: Tensor, reduction: str = "mean", size_average: Any = None, reduce: Any = None) -> Tensor:
    if size_average is not None or reduce is not None:
        reduction = _reduction.legacy_get_string(size_average, reduce, emit_warning=False)
    return losses if reduction == "none" else getattr(losses, reduction)()


def _hinge(excess: Tensor, counts: Tensor) -> Tensor:
    """NaN counts for nothing."""
    return torch.where((excess > 0) & counts, excess, 0)


def binary_cross_entropy(input: Tensor, target: Tensor, **options: Any) -> Tensor:
    for each in (input, target):
        torch.ops.aten._assert_async((each >= 0) & (each <= 1), "binary_cross_entropy takes values from 0 to 1")
    return F.binary_cross_entropy(input, target, **options)


def smooth_l1_gradient(grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    """NaN stays NaN, which a loss scaler looks for. ATen numbers the reductions none, mean and sum."""
    apart = x - target
    slope = (apart / beta).clamp(-1, 1) if beta else apart.sign()
    return grad * slope / x.numel() if reduction == 1 else grad * slope


def multi_margin_loss(
    input: Tensor, target: Tensor, p: int, margin: float, weight: Tensor | None, **options: Any
) -> Tensor:
    rows, labels = torch.atleast_2d(input), target.reshape(-1, 1)
    torch._check(labels.shape[0] == rows.shape[0])
    classes = torch.arange(rows.shape[1], device=rows.device)
    excess = _hinge(margin - rows.gather(1, labels) + rows, classes != labels)
    terms = excess**p
    if weight is not None:  # an infinite one makes no NaN of the terms that are left out
        terms = terms * torch.where(excess > 0, weight.reshape(rows.shape[1])[labels], 0)
    return _reduced(terms.mean(1).reshape(target.shape), **options)


def multilabel_margin_loss(input: Tensor, target: Tensor, **options: Any) -> Tensor:
    """A row's labels end at its first -1."""
    rows = torch.atleast_2d(input)
    labels, count = target.reshape(rows.shape), rows.shape[1]
    torch.ops.aten._assert_async((labels >= -1) & (labels < count), "a label is out of range")
    classes = torch.arange(count, device=rows.device)
    is_listed = classes < torch.where(labels < 0, classes, count).amin(1, keepdim=True)
    is_label = ((labels[:, :, None] == classes) & is_listed[:, :, None]).any(1)
    excess = 1 - rows.gather(1, labels.clamp(0, count - 1))[:, :, None] + rows[:, None, :]
    losses = _hinge(excess, is_listed[:, :, None] & ~is_label[:, None, :]).sum((1, 2)) / count
    return _reduced(losses.reshape(input.shape[:-1]), **options)
