"""Repeats a launch without Triton's work of finding its configuration and its compiled kernel again."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

# For each kernel, by all that a launch's arguments are: how to repeat it, or None if it has come only once.
PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


class Shortcut:
    """`Shortcut(kernel)[grid](...)` is `kernel[grid](...)`, in less host time once the same call has come twice."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return functools.partial(self.launch, grid)

    def launch(self, grid: tuple[int, ...], /, *arguments: Any, **keywords: Any) -> None:
        values = *arguments, *keywords.values()
        described = [
            (each.shape, each.stride(), each.dtype, each.data_ptr() % 16, each.get_device())
            if type(each) not in (tuple, int) and isinstance(each, torch.Tensor)
            else each
            for each in values
        ]
        key = grid, *keywords, *described, *map(type, values)
        plans = PLANS.get(self.kernel) or PLANS.setdefault(self.kernel, {})
        if repeat := plans.get(key):
            repeat(arguments)
        elif key in plans and not triton.knobs.runtime.interpret:
            plans[key] = recorded_launch(self.kernel, grid, arguments, keywords)
        else:
            if len(plans) > 1000:  # as lengths that keep growing leave behind
                plans.clear()
            self.kernel[grid](*arguments, **keywords)
            plans[key] = None


def recorded_launch(kernel: Any, grid: tuple[int, ...], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Launches it, and returns a function that does so again with other arguments of the same kind, if one can."""
    function = kernel
    while not isinstance(function, triton.JITFunction):
        function = function.fn
    added: dict[int, dict[str, Any]] = {}  # by thread: the keywords, with those of the decorators

    def watch(*_: Any, **given: Any) -> None:
        added[threading.get_ident()] = given

    function.add_pre_run_hook(watch)
    try:
        compiled = kernel[grid](*arguments, **keywords)
    finally:
        function.pre_run_hooks.remove(watch)
    if function.pre_run_hooks or any(config.pre_hook for config in getattr(kernel, "configs", ())):
        return None
    given = added[threading.get_ident()]
    rest = [given.get(each.name, each.default) for each in function.params[len(arguments) :]]
    return repeating(compiled[(*grid, 1, 1)[:3]], arguments, rest)


def repeating(run: Callable[..., None], arguments: tuple[Any, ...], rest: list[Any]) -> Any:
    """It keeps no tensor, so each descriptor's has to be just one of the arguments."""
    descriptors = {}
    for at, value in enumerate(rest):
        if isinstance(value, TensorDescriptor | torch.Tensor):
            places = [place for place, each in enumerate(arguments) if each is getattr(value, "base", rest)]
            if len(places) != 1:
                return None
            descriptors[at] = places[0], vars(value) | {"base": None}
            rest[at] = None

    def repeat(arguments: tuple[Any, ...]) -> None:
        values = list(rest)
        for at, (place, fields) in descriptors.items():
            values[at] = object.__new__(TensorDescriptor)  # its checks have passed for a tensor like this one
            vars(values[at]).update(fields, base=arguments[place])
        run(*arguments, *values)

    return repeat
