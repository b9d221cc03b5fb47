"""Turns a trace into a graph. An op that works in place gives its tensor, and every view of that, a new value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering import (  # noqa: F401 (they fill the table)
    checks,
    conversions,
    convolutions,
    divisions,
    lookups,
    pointwise,
    pooling,
    products,
    reductions,
    shapes,
)
from translate.compiler.frontends.torch.lowering.table import INVERSES, LOWERINGS, Result
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node

__all__ = ["LOWERINGS", "Result", "Tensors"]


@dataclass
class _Cell:
    """What one tensor holds. A view's value is derived from the viewed tensor's, and writes to it are passed back."""

    value: Node
    viewed: "_Cell | None" = None
    seen: Node | None = None  # the viewed one's value, when this one's was worked out
    derive: Callable[[Node], Node] | None = None
    invert: Callable[[Node, Node], Node] | None = None

    def read(self) -> Node:
        if self.viewed and self.derive and (now := self.viewed.read()) is not self.seen:
            self.value, self.seen = self.derive(now), now
        return self.value

    def write(self, value: Node) -> None:
        self.value = value
        if self.viewed and self.invert:
            self.viewed.write(self.invert(self.viewed.read(), value))
            self.seen = self.viewed.read()
        elif self.viewed:
            raise Unsupported("this writes in place through a view that cannot be undone; `clone` it first", "T102")


class Tensors:
    """The values of a trace's tensors, by their numbers."""

    def __init__(self, builder: Builder) -> None:
        self._g, self._cells = builder, dict[int, _Cell]()

    def __getitem__(self, tensor: int) -> Node:
        return self._cells[tensor].read()

    def define(self, tensor: int, value: Node) -> None:
        self._g.tensors.add(value)
        self._cells[tensor] = _Cell(value)

    def write(self, tensor: int, value: Node) -> None:
        self._g.tensors.add(value)
        self._cells[tensor].write(value)

    def view(
        self, tensor: int, viewed: int, name: str, result: Result, args: list[Any], options: dict[str, Any]
    ) -> None:
        g = self._g
        base = self._cells[viewed]

        def derive(node: Node) -> Node:
            return LOWERINGS[name](g, result, node, *args, **options)

        def invert(old: Node, new: Node) -> Node:
            return INVERSES[name](g, old, new, *args, **options)

        seen = base.read()
        self._cells[tensor] = _Cell(derive(seen), base, seen, derive, invert if name in INVERSES else None)
