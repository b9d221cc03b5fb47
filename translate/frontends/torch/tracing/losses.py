"""Losses whose decompositions in torch leave out a check, or treat NaN otherwise than its kernels do."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def assert_that(recorder: Any, condition: Tensor, message: str = "an assertion fails") -> None:
    """Records a check of every element."""
    recorder.record("assertion", [condition, message], {}, lambda: torch.empty_like(condition))


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    """ATen numbers the reductions none, mean and sum."""
    return (losses, losses.mean(), losses.sum())[reduction]


def _hinge(excess: Tensor, counts: Tensor) -> Tensor:
    """NaN counts for nothing."""
    return torch.where((excess > 0) & counts, excess, 0)


def _binary_cross_entropy(recorder: Any, x: Tensor, target: Tensor, *_: Any) -> Any:
    for each in (x, target):
        is_probability = recorder.within(lambda each=each: (each >= 0) & (each <= 1))
        assert_that(recorder, is_probability, "binary_cross_entropy takes values from 0 to 1")
    return NotImplemented


def _multi_margin(x: Tensor, target: Tensor, power: int, margin: float, weight: Tensor | None, reduction: int) -> Any:
    rows, labels = torch.atleast_2d(x), target.reshape(-1, 1)
    classes = torch.arange(rows.shape[1], device=x.device)
    terms = _hinge(margin - rows.gather(1, labels) + rows, classes != labels) ** power
    if weight is not None:
        terms = terms * weight.reshape(-1)[labels]
    return _reduced(terms.mean(1).reshape(target.shape), reduction)


def _multilabel_margin(recorder: Any, x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """A row's labels end at its first -1."""
    rows, labels = torch.atleast_2d(x, target)
    count = rows.shape[1]
    assert_that(recorder, (labels >= -1) & (labels < count), "a label is out of range")
    classes = torch.arange(count, device=x.device)
    is_listed = classes < torch.where(labels < 0, classes, count).amin(1, keepdim=True)
    is_label = ((labels[:, :, None] == classes) & is_listed[:, :, None]).any(1)
    excess = 1 - rows.gather(1, labels.clamp(0, count - 1))[:, :, None] + rows[:, None, :]
    losses = _hinge(excess, is_listed[:, :, None] & ~is_label[:, None, :]).sum((1, 2)) / count
    return _reduced(losses.reshape(x.shape[:-1]), reduction), is_label.to(x.dtype).reshape(target.shape)


# As `special.SPECIALS`.
LOSSES: dict[str, Callable[..., Any]] = {
    "binary_cross_entropy": _binary_cross_entropy,
    "multi_margin_loss": lambda recorder, *args: recorder.within(_multi_margin, *args),
    "multilabel_margin_loss_forward": lambda recorder, *args: recorder.within(_multilabel_margin, recorder, *args),
}
