"""What earlier kernels have stored, and the buffers for what later ones will."""

from collections.abc import Collection, Sequence
from typing import Any

from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node, View
from translate.compiler.graph.index import Index, Position
from translate.compiler.graph.layouts import channels_last, has_channels_last, permuted_in
from translate.compiler.graph.rounding import Precision
from translate.compiler.graph.terms import Buffer, Stored, Terms
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import Choice


class Memory:
    def __init__(
        self, g: Builder, namer: Namer, stored: dict[Node, Stored], results: Sequence[Node], precision: Precision
    ) -> None:
        """`results` are those of every phase."""
        self.g = g
        self.namer = namer
        self.precision = precision
        self.stored = dict(stored)
        self.results: dict[Node, Buffer] = {}  # of the present phase
        self.users: dict[Node, list[Node]] = {}
        for node in graph.ancestors(results):
            for arg in node.args:
                self.users.setdefault(arg, []).append(node)

    def choose(self, choice: Choice, node: Node) -> Any:
        return self.g.context.choose(choice, node.origin.site)

    def terms(self, placed: dict[Node, Position] | None = None, reread: Collection[Node] = ()) -> Terms:
        return Terms(self.stored, placed or {}, self.precision, reread)

    def unstored(self, nodes: Sequence[Node]) -> list[Node]:
        """What the nodes are made of, down to what is stored, and each after its arguments."""
        return graph.ancestors(nodes, self.stored.__contains__)

    def is_available(self, node: Node) -> bool:
        """Whether what is stored is enough to work it out."""
        return all(each in self.stored or not isinstance(each, graph.Anchor) for each in self.unstored([node]))

    def place_for(self, node: Node, is_packed: bool = False) -> Stored:
        """The result's buffer that the node fills, or a new one that is named after it."""
        if node in self.results:
            return Stored(self.results[node])
        word = word_for(node)
        candidates = [word, f"{word}_2"]
        variable = _maker(node).origin.variable
        if variable and not isinstance(node, graph.Keep | graph.Reduce | graph.RowStatistic):
            candidates.insert(0, variable)
        order = () if is_packed else _order_for(node)
        shape = tuple(node.shape[axis] for axis in order) or node.shape
        return Stored(Buffer(self.namer.fresh(*candidates), shape, node.dtype), order)

    def offset_for(self, node: Node, at: Position) -> Index:
        """Of this element, in the place that the node would get."""
        return Stored(Buffer("", node.shape, node.dtype), () if node in self.results else _order_for(node)).offset(
            at, node.shape
        )

    def note(self, node: Node, place: Stored) -> None:
        """Says that the node is stored, and with it any that it has in another order."""
        self.stored[node] = place
        if (inner := permuted_in(node)) and inner[0] not in self.results:
            self.stored.setdefault(inner[0], Stored(place.buffer, inner[1]))


def _order_for(node: Node) -> tuple[int, ...]:
    return channels_last(node.shape) if isinstance(node, graph.Map) and has_channels_last(node) else ()


def _maker(node: Node) -> Node:
    """What made the values. A view is often the work of the op that reads them."""
    while isinstance(node, View | graph.Keep):
        node = node.args[0]
    return node


def word_for(node: Node) -> str:
    """What to call the node's buffer, if no variable of the source names it."""
    made = _maker(node)
    op = made.origin.op or node.origin.op or "values"
    op = "attention" if isinstance(made, graph.TiledProduct | graph.RowStatistic) else op
    if isinstance(node, graph.Keep):
        return f"{made.name if isinstance(made, graph.Input) else made.origin.variable or op}_packed"
    if isinstance(node, graph.Reduce | graph.RowStatistic) and node.which != "value":
        return f"{op}_{node.which}"
    return f"{op}_out"
