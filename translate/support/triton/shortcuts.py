"""Repeats a launch without the work of finding its arguments, its configuration and its compiled kernel again."""

import ast
import inspect
import textwrap
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

from translate.support.shared.launching import device_of, likeness, lock_of, on_stream, stream_handle

# For each launch function, by what its arguments are like: a function that repeats that launch, if there is one yet.
PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def took_shortcut(function: Callable[..., None], stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> bool:
    """A call that has come twice, with the same numbers and layouts, goes straight to its compiled kernel."""
    key = likeness(grid, arguments)
    plans = PLANS.get(function) or PLANS.setdefault(function, {})
    plan = plans.get(key, False)
    if plan:
        return plan(stream_handle(stream), arguments)
    if key and plan is None:
        with lock_of(function):
            plans[key] = on_stream(stream, device_of(arguments), recorded_launch, function, tuple(grid), arguments)
        return True
    if len(plans) > 1000:  # as lengths that keep growing leave behind
        plans.clear()
    plans.setdefault(key)
    return False


def launched_by(function: Callable[..., None]) -> Any:
    """The kernel that it launches, unless it does anything else. An edit of yours then runs on every call."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):
        return None
    used = inspect.getclosurevars(function)
    converters = "strided", "shaped", "constants", "scalars", "traits"
    names = {**used.globals, **used.nonlocals, **used.builtins, **dict.fromkeys(used.unbound)}
    others = [each for name, each in names.items() if name.strip("_") not in converters]
    is_one_call = [type(each) for each in getattr(definition, "body", ())] == [ast.Expr]
    kernel = others[0] if is_one_call and len(others) == 1 else None
    is_tuned = isinstance(kernel, triton.runtime.Autotuner) and not any(each.pre_hook for each in kernel.configs)
    return kernel if is_tuned and not triton.knobs.runtime.interpret else None


def recorded_launch(stream: Any, function: Callable[..., None], grid: tuple[int, ...], arguments: Sequence[Any]) -> Any:
    """Launches, and returns a function that does so again for other arguments like these, or else False."""
    jitted = launched_by(function)
    while jitted is not None and not isinstance(jitted, triton.JITFunction):
        jitted = jitted.fn
    if jitted is None or jitted.pre_run_hooks:
        function(stream, grid, *arguments)
        return False
    calls: dict[int, Any] = {}  # the latest of each thread, with what the decorators have added

    def watch(*values: Any, **keywords: Any) -> None:
        calls[threading.get_ident()] = values, keywords

    jitted.add_pre_run_hook(watch)
    try:
        function(stream, grid, *arguments)
    finally:
        jitted.pre_run_hooks.remove(watch)
    values, keywords = calls[threading.get_ident()]
    compiled = jitted.warmup(*values, grid=grid, **keywords)
    rest = [keywords.get(each.name, each.default) for each in jitted.params[len(values) :]]
    return repeating(compiled[(*grid, 1, 1)[:3]], [*values, *rest], arguments)


def repeating(run: Callable[..., None], values: list[Any], arguments: Sequence[Any]) -> Any:
    """It keeps no tensor, so each has to be just one of the arguments."""
    sources = []
    for at, value in enumerate(values):
        tensor = getattr(value, "base", value)  # a TMA descriptor has one
        if isinstance(tensor, torch.Tensor):
            places = [place for place, each in enumerate(arguments) if each is tensor]
            if len(places) != 1:
                return False
            sources.append((at, places[0], type(value), value is not tensor and vars(value) | {"base": None}))
            values[at] = None

    device = torch.cuda.current_device()

    def repeat(stream: int, arguments: Sequence[Any]) -> bool:
        if torch.cuda.current_device() != device:  # a compiled kernel belongs to one
            return False
        given = list(values)
        for at, place, kind, fields in sources:
            given[at] = arguments[place]
            if fields:
                given[at] = object.__new__(kind)  # the descriptor's checks have passed for a tensor like this one
                vars(given[at]).update(fields, base=arguments[place])
        run(*given, stream=stream)
        return True

    return repeat
