"""Describes settings by plain values. The translator uses the same functions to write what a check expects."""

import importlib
import sys
import types
from typing import Any

import torch

from translate.support.shared.tracing import at_trace_time


def summary(value: Any) -> Any:
    """What a check compares: plain values as they are, and any other by its name or its class's."""
    kind = type(value)
    if kind in (int, float) and torch.compiler.is_dynamo_compiling():  # it may be symbolic
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, tuple):
        return tuple(summary(each) for each in value)
    if isinstance(value, list):
        return [summary(each) for each in value]
    if isinstance(value, dict):
        return {summary(key): summary(each) for key, each in value.items()}
    if isinstance(value, torch.Tensor):
        return "Tensor"
    if kind is torch.dtype:
        return str(value)
    if isinstance(value, type):
        return "class " + class_name(value)
    if isinstance(value, types.ModuleType):
        return f"module {value.__name__}"
    if isinstance(value, (types.FunctionType, types.MethodType, types.BuiltinFunctionType)):
        return function_name(unbound(value))
    return class_name(kind)


def unbound(function: Any) -> Any:
    return function.__func__ if isinstance(function, types.MethodType) else function


@at_trace_time
def class_name(kind: type) -> str:
    if kind.__module__.startswith("torch.nn.modules."):
        return f"torch.nn.{kind.__name__}"
    if kind.__module__.startswith("torch."):
        return f"{kind.__module__}.{kind.__name__}"
    return kind.__name__


@at_trace_time
def function_name(function: Any) -> str:
    """With the package that its code is from, which a wrapper cannot copy as it does `__module__`."""
    if hasattr(function, "__globals__"):
        module = function.__globals__.get("__name__", "")
    else:
        module = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    return f"{module.partition('.')[0]}.{getattr(function, '__name__', '')}"


def closure(function: Any, name: str) -> Any:
    """A variable that the function took from the one around it."""
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


@at_trace_time
def load_module(name: str) -> str:
    importlib.import_module(name)
    return name


def module_named(name: str) -> types.ModuleType:
    return sys.modules[load_module(name)]


def count_distinct(*values: Any) -> int:
    """How many objects they are."""
    if not torch.compiler.is_dynamo_compiling():
        return len(set(map(id, values)))
    count = 0
    for position, value in enumerate(values):  # Dynamo knows no container's id
        if not any(value is earlier for earlier in values[:position]):
            count += 1
    return count


def hooks(layer: torch.nn.Module) -> list[Any]:
    # Dynamo has no guard on an empty table of hooks that is read in the usual way.
    read = super(torch.nn.Module, layer).__getattribute__
    return [
        *read("_forward_pre_hooks").values(),
        *read("_forward_hooks").values(),
        *read("_backward_pre_hooks").values(),
        *read("_backward_hooks").values(),
    ]


def global_hooks() -> list[Any]:
    home = torch.nn.modules.module
    return [
        *home._global_forward_pre_hooks.values(),
        *home._global_forward_hooks.values(),
        *home._global_backward_pre_hooks.values(),
        *home._global_backward_hooks.values(),
    ]
