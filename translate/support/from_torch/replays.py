"""Repeats the allocations and launches of a whole call from torch, without working out its tiles and views again."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_torch.recordings import Recording, is_plain
from translate.support.from_torch.tiles import Tiles
from translate.support.shared.graphs import is_tracing
from translate.support.shared.launching import likeness
from translate.support.triton.shortcuts import PLANS


def may_replay(function: Callable[..., Any]) -> bool:
    return not is_tracing() and Recording.is_allowed and is_plain(function)


def replay(function: Callable[..., Any], call: Callable[[Any], Any], inputs: list[Any], marks: Sequence[Any]) -> Any:
    """Gives `call(function)`. The third call with the same numbers, layouts and marks is recorded for later ones."""
    negated = [each.is_neg() for each in inputs if isinstance(each, torch.Tensor)]
    key = likeness([Tiles.is_checked, *marks, *negated], inputs)
    plans = PLANS.get(function) or PLANS.setdefault(function, {})
    plan = plans.get(key, 0)
    if type(plan) is Recording:
        return plan.repeat(inputs) if plan.is_usable() else call(function)
    if len(plans) > 1000:  # as lengths that keep growing leave behind
        plans.clear()
    if plan < 2 or key is None:
        plans[key] = plan + 1
        return call(function)
    recording = Recording(inputs)
    results = recording.take(function, call)
    plans[key] = recording
    return results


def replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*inputs: Any) -> Any:
        if not may_replay(function):
            return function(*inputs)
        return replay(function, lambda body: body(*inputs), list(inputs), ())

    return call


class Notes:
    """Stands in for autograd's context, and lists what a forward pass tells it."""

    calls: list[Any]

    def __init__(self, calls: list[Any]) -> None:
        vars(self)["calls"] = calls

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *arguments: self.calls.append((method, arguments))

    def __setattr__(self, name: str, value: Any) -> None:
        self.calls.append(("__setattr__", (name, value)))


def replayed_forward(forward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(forward)
    def call(ctx: Any, *inputs: Any) -> Any:
        if not may_replay(forward):
            return forward(ctx, *inputs)

        def with_notes(body: Callable[..., Any]) -> tuple[Any, list[Any]]:
            calls: list[Any] = []
            return body(Notes(calls), *inputs), calls

        results, calls = replay(forward, with_notes, list(inputs), ())
        for method, arguments in calls:
            getattr(ctx, method)(*arguments)
        return results

    return call


def replayed_backward(backward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(backward)
    def call(ctx: Any, *gradients: Any) -> Any:
        given = [each for each in gradients if each is not None]
        are_dense = all(type(each) is torch.Tensor and each.layout == torch.strided for each in given)
        if not (are_dense and may_replay(backward)):
            return backward(ctx, *gradients)
        inputs = [*gradients, *ctx.saved_tensors]  # checkpointing gives them only once
        ctx.maybe_clear_saved_tensors()

        def with_saved(body: Callable[..., Any]) -> Any:
            saved = inputs[len(gradients) :]
            inputs.clear()
            context = types.SimpleNamespace(**vars(ctx), saved_tensors=saved, maybe_clear_saved_tensors=saved.clear)
            return body(context, *gradients)

        is_retained = torch._C._autograd._get_current_graph_task_keep_graph()
        return replay(backward, with_saved, inputs, [is_retained, repr(ctx.sizes)])

    return call
