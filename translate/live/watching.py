"""Runs the caller's examples, and shows each call of a submodule to a watcher."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import torch

# It is shown a module and its arguments, and may return what is to be shown the result.
Watcher = Callable[[torch.nn.Module, tuple[Any, ...], dict[str, Any]], Callable[[Any], None] | None]


def run_examples(model: torch.nn.Module, examples: Any, watcher: Watcher) -> None:
    """The model's buffers and the random generators are left as they were."""
    call = torch.nn.Module._call_impl

    def watched(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        afterwards = watcher(module, args, kwargs)
        result = call(module, *args, **kwargs)
        if afterwards:
            afterwards(result)
        return result

    buffers = [(each, each.clone()) for each in model.buffers()]
    devices = {each.device for each in model.parameters() if each.is_cuda}
    with contextlib.ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng(devices))
        undo.enter_context(mock.patch.object(torch.nn.Module, "_call_impl", watched))
        for buffer, before in buffers:
            undo.callback(buffer.data.copy_, before)
        for example in examples if isinstance(examples, list) else [examples]:
            _run(model, example)


def _run(model: torch.nn.Module, example: Any) -> None:
    if callable(example):
        example(model)
    elif isinstance(example, Mapping):
        model(**example)
    else:
        model(*(example if isinstance(example, tuple) else [example]))
