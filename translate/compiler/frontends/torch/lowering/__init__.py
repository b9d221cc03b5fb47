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
    gelu,
    library,
    lookups,
    pointwise,
    pooling,
    products,
    reductions,
    shapes,
)
from translate.compiler.frontends.torch.lowering.table import INVERSES, LOWERINGS, Result
from translate.compiler.graph import graph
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

    def owner(self) -> "_Cell | None":
        """The tensor whose memory it is in, unless it has some element of that twice."""
        if not self.viewed:
            return self
        return self.viewed.owner() if self.invert else None

    def write(self, value: Node) -> None:
        self.value = value
        if self.viewed and self.invert:
            self.viewed.write(self.invert(self.viewed.read(), value))
            self.seen = self.viewed.read()
        elif self.viewed:
            raise Unsupported("this writes in place through a view that cannot be undone; `clone` it first", "T102")


def _views_between(node: Node, base: Node) -> list[graph.View]:
    """Empty unless the node is a view of the base."""
    views = []
    while node is not base and isinstance(node, graph.View):
        views.append(node)
        node = node.args[0]
    return views if node is base else []


class Tensors:
    """The values of a trace's tensors, by their numbers."""

    def __init__(self, builder: Builder) -> None:
        self._g, self._cells = builder, dict[int, _Cell]()

    def __getitem__(self, tensor: int) -> Node:
        return self._cells[tensor].read()

    def define(self, tensor: int, value: Node) -> None:
        self._g.tensors.add(value)
        self._cells[tensor] = _Cell(value)

    def replace(self, tensor: int, value: Node) -> None:
        """Gives a tensor that is no view another value, as a loop's round does."""
        self._cells.setdefault(tensor, _Cell(value)).value = value

    def write(self, tensor: int, value: Node) -> None:
        self._g.tensors.add(value)
        cell = self._cells[tensor]
        owner = cell.owner()
        if value is cell.read():  # as after `x[0] += 1`, which assigns the slice to itself
            return
        # A tensor in memory gets just these elements. Any other is worked out whole, by the kernel that reads it.
        is_in_memory = owner and isinstance(owner.value, graph.Input | graph.Scatter)
        views = _views_between(cell.read(), owner.value) if owner and is_in_memory else []
        is_indexed = isinstance(value, graph.Scatter) and value.args[0] is cell.read()
        if not (owner and views and (is_indexed or any(view.kind == "slice" for view in views))):
            cell.write(value)
            return
        whole = owner.value
        args, adds = (
            (value.args[1:], value.adds) if isinstance(value, graph.Scatter) and is_indexed else ((value,), False)
        )
        owner.value = graph.Scatter(whole.shape, whole.dtype, (whole, *args), adds, tuple(views), origin=self._g.origin)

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
