"""Keeps what has been built of a function, and takes its calls past Dynamo.

A build is fixed once it is made, so a graph needs no guard on what it has read.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_tilelang.dtypes import DTypeName
from translate.support.shared.tracing import add_call_to_graph, at_trace_time, call_by_key, graph_key


def specialized(value: Any) -> Any:
    """A graph's symbolic number becomes its value, which the graph then has a guard on."""
    if isinstance(value, torch.SymInt):
        return int(value)
    if isinstance(value, torch.SymFloat):
        return float(value)
    if type(value) in (list, tuple, torch.Size):
        return type(value)(map(specialized, value))
    return value


class Builds:
    """What has been built of one function. As in TileLang, later calls with the same arguments get that again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters.values()
        self.positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.defaults = {p.name: p.default for p in parameters}
        self.built: dict[Any, Any] = {}

    def named(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by its name, however the call spelled it."""
        named = self.defaults | dict(zip(self.positional, args, strict=False)) | kwargs
        return named | {"*": args[len(self.positional) :]}

    def get(self, key: Any, build: Callable[[], Any]) -> Any:
        try:
            found = self.built.get(key)
        except TypeError:  # an argument has no hash
            return build()
        return self.built.setdefault(key, build()) if found is None else found


def for_graph(value: Any, is_constant: bool) -> Any:
    """An argument, as Dynamo can hand it over. Dynamo shows a symbolic number as a plain one."""
    if isinstance(value, DTypeName):
        return "<dtype>" + value.plain_name
    if type(value) in (list, tuple, torch.Size):
        items = [for_graph(each, is_constant) for each in value]
        return items if type(value) is list else tuple(items)
    if is_constant and type(value) is int:
        return operator.index(value)
    if is_constant and type(value) is float:
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    return value


def from_graph(value: Any) -> Any:
    if type(value) is str and value.startswith("<dtype>"):
        return DTypeName(value.removeprefix("<dtype>"))
    if isinstance(value, list | tuple):
        items = [from_graph(each) for each in value]
        return items if isinstance(value, list) else tuple(items)
    return value


class BuiltForGraphs:
    """Dynamo can call only an object that it has found by a name, so each program gets one here."""


@at_trace_time
def build_by_key(key: str, /, *args: Any, **kwargs: Any) -> str:
    program = call_by_key(key, *args, **kwargs)
    name = f"program_{id(program)}"
    setattr(BuiltForGraphs, name, program)
    return name


def traceable(function: Callable[..., Any], is_factory: bool) -> Any:
    """A factory runs when Dynamo traces its call. A function that launches becomes part of the graph."""

    def call_from_graph(*args: Any, **kwargs: Any) -> Any:
        return function(*from_graph(args), **{name: from_graph(value) for name, value in kwargs.items()})

    key = graph_key(call_from_graph)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling():
            return function(*args, **kwargs)
        args = for_graph(args, is_factory)
        kwargs = {name: for_graph(value, is_factory) for name, value in kwargs.items()}
        if is_factory:
            return getattr(BuiltForGraphs, build_by_key(key, *args, **kwargs))
        return add_call_to_graph(key, *args, **kwargs)

    call.__dict__["call_from_graph"] = call_from_graph  # its key lasts as long as it does
    return call
