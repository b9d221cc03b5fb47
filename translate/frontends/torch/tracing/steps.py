"""A trace: the ATen ops that one call ran, with sizes left symbolic."""

from dataclasses import dataclass, field
from typing import Any

from translate.frontends.torch.graph import Origin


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


@dataclass
class Trace:
    inputs: list[Given]
    forward: list[Step]
    result: Any  # what the call returns, with a `Ref` for each tensor
    conditions: list[Any]  # on sizes, in sympy
    assumed: dict[str, Any]  # the other values that it read, by their dotted paths
    env: Any
    backward: list[Step] = field(default_factory=list)
    output_gradients: dict[Ref, Ref] = field(default_factory=dict)
    input_gradients: dict[Ref, Ref] = field(default_factory=dict)
