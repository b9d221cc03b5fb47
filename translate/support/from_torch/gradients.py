"""Makes a backward pass fail where the kernels have no gradient, so that none is lost unnoticed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_torch.run_time_checks import as_check_op
from translate.support.shared.graphs import is_tracing
from translate.support.shared.tracing import as_one_call


@as_check_op
def refuse_gradient(gradients: list[torch.Tensor], unused: int) -> None:
    raise RuntimeError(
        "this graph has no backward kernels for a translated call: "
        "it changed an input in place, or its source was translated without --backward"
    )


def note_inputs(ctx: Any, inputs: Sequence[Any]) -> None:
    ctx.inputs = None
    if is_tracing():
        ctx.inputs = [(each.shape, each.dtype) if isinstance(each, torch.Tensor) else (None, None) for each in inputs]


def failing_gradients(ctx: Any, gradients: Sequence[torch.Tensor], message: str) -> tuple[Any, ...]:
    """A compiler traces the backward pass even if it is never run, so there the error has to wait."""
    if ctx.inputs is None or not is_tracing():
        raise RuntimeError(message)
    refusal = refuse_gradient([each for each in gradients if each is not None], 0)
    inputs = zip(ctx.inputs, ctx.needs_input_grad, strict=True)
    return tuple(refusal.to(dtype).expand(shape) if is_needed else None for (shape, dtype), is_needed in inputs)


def forward_only(function: Callable[..., Any]) -> Callable[..., Any]:
    class NoBackward(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            results = function(*inputs)
            note_inputs(ctx, inputs)
            return results

        @staticmethod
        def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[Any, ...]:
            message = f"{function.__name__} has no backward kernels; translate its source with --backward"
            return failing_gradients(ctx, gradients, message)

    def call(*inputs: Any) -> Any:
        needs_autograd = torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0 or is_tracing()
        return NoBackward.apply(*inputs) if needs_autograd else function(*inputs)

    return as_one_call(call)


class ChangedInPlace(torch.autograd.Function):
    """Tells autograd that a tensor now depends on others, so that a gradient through it fails and is not lost."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        ctx.mark_dirty(tensor)
        note_inputs(ctx, (tensor, *sources))
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        message = "the kernels changed this tensor in place, and have no gradient for that change"
        return failing_gradients(ctx, [gradient], message)


@as_one_call
def mark_changed(tensor: torch.Tensor, *sources: torch.Tensor) -> None:
    if not (torch.is_grad_enabled() and any(each.requires_grad for each in (tensor, *sources))):
        return
    if is_tracing():  # a graph knows of a change only through an op
        tensor.copy_(ChangedInPlace.apply(tensor.clone(), *sources))
    else:
        ChangedInPlace.apply(tensor, *sources)


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Unlike `once_differentiable`, it also fails when the incoming gradients are constants."""

    @functools.wraps(backward)
    def call(ctx: Any, *gradients: torch.Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("the backward kernels cannot be differentiated, so `create_graph` has to be False")
        return backward(ctx, *gradients)

    return call
