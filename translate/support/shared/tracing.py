"""Takes host code past Dynamo, the part of torch.compile and of strict torch.export that reads bytecode."""

import functools
import uuid
import weakref
from collections.abc import Callable
from typing import Any

import torch

GRAPH_CALLS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def at_trace_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo calls it as it is, guards its arguments, and takes its result for a constant."""
    # This is torch.compiler.assume_constant_result, less the seconds that it takes to import Dynamo.
    function.__dict__["_dynamo_marked_constant"] = True
    return function


def graph_key(function: Callable[..., Any]) -> str:
    """A graph can hold a string, where it cannot hold a function."""
    key = uuid.uuid4().hex
    GRAPH_CALLS[key] = function
    return key


def call_by_key(key: str, /, *args: Any, **kwargs: Any) -> Any:
    return GRAPH_CALLS[key](*args, **kwargs)


@at_trace_time
def allow_calls_by_key() -> bool:
    torch.compiler.allow_in_graph(call_by_key)
    return True


def add_call_to_graph(key: str, /, *args: Any, **kwargs: Any) -> Any:
    """The function runs on fake tensors, out of Dynamo's sight. Only its arguments are guarded."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor) and type(value) not in (torch.Tensor, torch.nn.Parameter):
            raise ValueError("in a graph, the kernels take no subclass of Tensor but Parameter")
    allow_calls_by_key()
    return call_by_key(key, *args, **kwargs)


def as_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that depends on its arguments alone."""
    key = graph_key(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return add_call_to_graph(key, *args)
        return function(*args)

    return call
