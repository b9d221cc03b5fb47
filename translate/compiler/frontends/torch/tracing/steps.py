"""A trace: the ATen ops that one call ran, with sizes left symbolic."""

from dataclasses import dataclass, field
from typing import Any

from translate.compiler.frontends.torch.tracing.checks import Check
from translate.compiler.graph.graph import Origin


@dataclass(frozen=True)
class Ref:
    """A tensor, as it was when an op met it."""

    number: int
    shape: tuple[Any, ...] = field(compare=False)
    dtype: str


@dataclass(frozen=True)
class Step:
    name: str
    args: list[Any]
    options: dict[str, Any]
    results: list[Ref | None]
    origin: Origin
    kind: str = "value"  # or `view` of its first argument, or `write` into that


@dataclass(frozen=True)
class Given:
    """A tensor that comes from outside."""

    ref: Ref
    word: str
    code: str  # how the entry's body names it
    is_state: bool = False
    order: tuple[int, ...] = ()  # of its axes in the example's memory, unless that is the usual one
    strides: tuple[int, ...] = ()  # in the example, if its rows have gaps between them


@dataclass(frozen=True)
class Number:
    """An integer or a float that comes from outside, and that the kernels take at run time."""

    symbol: Any  # of sympy
    value: int | float  # in the example
    paths: list[str]  # host code for it, and for others that have to equal it


@dataclass(frozen=True)
class TorchCall:
    """A call of one of torch's functions, by the user's code or a layer's."""

    name: str
    tensors: list[Ref]  # among its arguments
    results: list[Ref]
    steps: range  # the places of its ops among the forward steps
    is_differentiated: bool  # autograd would record it
    names_dtype: bool
    is_method: bool  # of a tensor


@dataclass(frozen=True)
class Store:
    """A change to an object's attribute, or to a dict or a list that is an argument."""

    container: str  # host code
    kind: str  # set, delete, extend, refill or attribute
    key: Any
    value: Any
    line: int


@dataclass(frozen=True)
class SharedView:
    """A result that shares its memory with an input or another result."""

    base: Ref
    steps: list[Step]  # that lead from one to the other


@dataclass
class Loop:
    """A loop of which two rounds were traced. The second stands for all."""

    counter: Any  # a symbol of sympy, which counts the rounds from 0
    count: Any
    first: range  # the places of each round's ops among the forward steps
    body: range
    carried: list[tuple[Ref, Ref, Ref]] = field(default_factory=list)  # before the loop, before a round, and after it
    stacked: list[tuple[Ref, Ref]] = field(default_factory=list)  # what a round adds to a list, and all of those
    written: list[Ref] = field(default_factory=list)  # the tensors from outside that it changes in place
    kept: list[Ref] = field(default_factory=list)  # those of the last round that are read afterwards


@dataclass
class Trace:
    inputs: list[Given]
    forward: list[Step]
    result: Any  # what the call returns, with a `Ref` for each tensor
    conditions: list[Any]  # on sizes, in sympy
    env: Any
    parameters: list[str] = field(default_factory=list)  # the entry's
    checks: list[Check] = field(default_factory=list)  # of all else that it read
    numbers: list[Number] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    orders: dict[Ref, tuple[int, ...]] = field(default_factory=dict)  # of inputs and results, as the kernels have them
    spaced: set[Ref] = field(default_factory=set)  # the inputs whose strides the kernels take at run time
    batched: set[Ref] = field(default_factory=set)  # the inputs and results that may have any leading axes
    stores: list[Store] = field(default_factory=list)
    views: dict[Ref, SharedView] = field(default_factory=dict)
    packed: set[Ref] = field(default_factory=set)  # the results of `contiguous`, where that made no copy
    needs_contiguous: bool = False
    changed_from: dict[Given, list[Given]] = field(default_factory=dict)  # what a change's gradient would reach
    backward: list[Step] = field(default_factory=list)
    output_gradients: dict[Ref, Ref] = field(default_factory=dict)
    input_gradients: dict[Ref, Ref] = field(default_factory=dict)
