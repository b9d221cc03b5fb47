"""The table of the ATen ops that are lowered here. Any other goes through torch's decompositions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from translate.compiler.graph.graph import Node
from translate.compiler.graph.sizes import Shape

F = TypeVar("F", bound=Callable[..., Any])
# Each takes the builder, the `Result` that torch works out, and the op's own arguments, in which a size is a `Size`.
LOWERINGS: dict[str, Callable[..., Any]] = {}
# Of a view: the viewed node's new value, from the builder, its old one, the view's new one and the op's arguments.
INVERSES: dict[str, Callable[..., Node]] = {}


@dataclass(frozen=True)
class Result:
    """The shape and dtype of an op's first result. `others` has those of the rest."""

    shape: Shape
    dtype: str
    others: Sequence["Result | None"] = ()
    is_absent: bool = False  # the first was not asked for, and these are the shape and dtype of another


def lowers(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register
