"""Grows a kernel from its anchor over the nodes that follow, and picks those of them to store."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node, View
from translate.compiler.graph.index import ORIGIN, Axis, Position, flat, unflat
from translate.compiler.graph.layouts import permuted_in
from translate.compiler.graph.planning.rereading import stays_in_row
from translate.compiler.graph.sizes import ONE, product
from translate.compiler.graph.terms import Stored
from translate.compiler.ir import dtypes


@dataclass
class Region:
    """The nodes that one kernel works out."""

    anchor: Node
    placed: dict[Node, Position]  # which element of each node the kernel has
    row: Position = ()  # of a reduction: which element of its argument
    reduced: Sequence[Axis] = ()
    reread: set[Node] = field(default_factory=set)  # those that are worked out from other elements of the row
    _between: dict[Node, list[Node]] = field(default_factory=dict)  # what may lead to those, and its sources here
    _available: dict[Node, bool] = field(default_factory=dict)

    def grow(self, later: Sequence[Node], stored: Mapping[Node, Stored]) -> None:
        """Takes in each later node that the kernel can work out from what it has."""
        for node in later:
            if node in self.placed or node in stored:
                continue
            inside = {self.placed[arg] for arg in node.args if arg in self.placed}
            may_join = len(inside) == 1 or (not inside and isinstance(node, graph.Reduce))
            position = self._place(node, next(iter(inside), self.row)) if may_join else None
            if position is not None and all(arg in self.placed or self._is_available(arg, stored) for arg in node.args):
                self.placed[node] = position
            elif isinstance(self.anchor, graph.Reduce) and not isinstance(node, graph.Anchor):
                self._reread(node, stored)

    def _reread(self, node: Node, stored: Mapping[Node, Stored]) -> None:
        """Takes in a node that has the elements of a whole row in another order."""
        own = [arg for arg in node.args if arg in self.placed and self.spans(self.placed[arg])]
        sources = list(dict.fromkeys([*own, *(each for arg in node.args for each in self._between.get(arg, ()))]))
        alike = [] if isinstance(node, graph.Map) else [each for each in sources if each.shape == node.shape]
        if alike and stays_in_row(node, self.placed[alike[0]], self.placed, stored):
            self.placed[node] = self.placed[alike[0]]
            self.reread.add(node)
        elif sources:
            self._between[node] = sources

    def _is_inner(self, node: Node, users: Mapping[Node, list[Node]], is_result: Callable[[Node], bool]) -> bool:
        """Whether it is here, or only leads to what is."""
        if node in self.placed or not self.reread or node not in self._between or is_result(node):
            return node in self.placed
        return all(self._is_inner(user, users, is_result) for user in users.get(node, ()))

    def _is_available(self, node: Node, stored: Collection[Node]) -> bool:
        """Whether what earlier kernels stored is enough to work it out."""
        for each in graph.ancestors([node], lambda each: each in stored or each in self._available):
            if each not in self._available:
                is_plain = not isinstance(each, graph.Anchor)
                self._available[each] = each in stored or (is_plain and all(self._available[a] for a in each.args))
        return self._available[node]

    def _place(self, node: Node, at: Position) -> Position | None:
        """Which element of the node follows from this one of its arguments. None if the node cannot join."""
        anchor = self.anchor
        if isinstance(node, graph.Map):
            return at
        if isinstance(node, graph.Keep):  # a block that has whole rows cannot store them across memory at speed
            is_across = self.spans(at) and at[-1] != self.row[-1]
            return None if is_across else at
        if isinstance(node, View) and node.target:
            return node.target(at)
        if not isinstance(anchor, graph.Reduce):
            return None
        if isinstance(node, graph.Reduce):
            return self._reduction(node, anchor, at)
        if not (isinstance(node, View) and node.kind == "expand") or anchor.parts or anchor.is_serial or self.spans(at):
            return None
        # A reduced value that is spread back along the row, as in a softmax.
        grown = [axis for axis, size in enumerate(node.shape) if size != node.args[0].shape[axis]]
        sizes = tuple(anchor.args[0].shape[axis] for axis in anchor.axes)
        if product(node.shape[axis] for axis in grown) != product(sizes):
            return None
        whole = flat([self.row[axis] for axis in anchor.axes], sizes)
        spread = dict(zip(grown, unflat(whole, tuple(node.shape[axis] for axis in grown)), strict=True))
        return tuple(spread.get(axis, index) for axis, index in enumerate(at))

    def _reduction(self, node: graph.Reduce, anchor: graph.Reduce, at: Position) -> Position | None:
        """Another reduction joins if it runs along the same rows."""
        if (node.parts, node.is_serial) != (anchor.parts, anchor.is_serial):
            return None
        if node.args[0] not in self.placed or node.parts:
            is_alike = (node.args[0].shape, node.axes) == (anchor.args[0].shape, anchor.axes)
            return self.placed[anchor] if is_alike and node.args[0] not in self.placed else None
        kept = tuple(ORIGIN if axis in node.axes else index for axis, index in enumerate(at))
        over = {atom for axis in node.axes for atom, _ in at[axis].terms}
        is_plain = not any(any(index.parts()) for index in at)
        return kept if is_plain and over == set(self.reduced) and not self.spans(kept) else None

    def spans(self, position: Position) -> bool:
        """Whether it has a whole row, and not one value for each."""
        return any(not index.axes().isdisjoint(self.reduced) for index in position)

    def to_store(self, users: Mapping[Node, list[Node]], is_result: Callable[[Node], bool]) -> list[Node]:
        """Results and products' operands; and as little else as lets other kernels work out what they need."""
        wanted = dict[Node, None]()
        needed = dict[Node, None]()
        for node in self.placed:
            outside = [user for user in users.get(node, ()) if not self._is_inner(user, users, is_result)]
            if is_result(node) or isinstance(node, graph.Keep):
                wanted[node] = None
            elif any(_feeds_product(user, users) for user in outside):
                wanted[self._under_free_views(node)] = None
            elif outside:
                needed[self._under_free_views(node)] = None
        turned = [inner[0] for inner in map(permuted_in, wanted) if inner]  # they can be read there too
        for anchor in (node for node in reversed(self.placed) if isinstance(node, graph.Anchor)):
            if cut := self._cut(anchor, needed, {*wanted, *turned}):
                wanted[cut] = None
        return [*wanted]

    def _cut(self, anchor: Node, needed: Collection[Node], stored: Collection[Node]) -> Node | None:
        """One more store serves all that need the anchor: the last node that lies on every path from it to them."""

        def is_reached(nodes: Collection[Node], cut: Node | None) -> bool:
            def ends(node: Node) -> bool:
                is_own = isinstance(node, graph.Anchor) and not isinstance(node, graph.Keep)
                is_outside = node not in self.placed and node not in self._between
                return node is cut or node in stored or is_outside or is_own

            return anchor in graph.ancestors(nodes, ends)

        if anchor in stored or isinstance(anchor, graph.Keep) or not is_reached(needed, None):
            return None
        for node in reversed(self.placed):
            is_long = isinstance(anchor, graph.Reduce) and self.spans(self.placed[node])
            if not is_long and node is not anchor and not is_reached(needed, node):
                return self._narrowest(node)
        return anchor

    def _narrowest(self, node: Node) -> Node:
        """The node under free views, and under casts that only add bits."""
        node = self._under_free_views(node)
        is_cast = isinstance(node, graph.Map) and node.op == "cast"
        is_widened = is_cast and node.dtype == "float32" and node.args[0].dtype in dtypes.HALVES
        return self._narrowest(node.args[0]) if is_widened else node

    def _under_free_views(self, node: Node) -> Node:
        """The node under views that cost their readers nothing."""
        while isinstance(node, View) and node.kind in ("reshape", "permute", "expand"):
            inner = node.args[0]
            is_merged = sum(size != ONE for size in node.shape) < sum(size != ONE for size in inner.shape)
            if node.kind == "reshape" and is_merged and isinstance(inner, View) and inner.kind == "permute":
                break
            node = inner
        return node


def _feeds_product(node: Node, users: Mapping[Node, list[Node]]) -> bool:
    if isinstance(node, graph.Product | graph.TiledProduct | graph.LibraryCall):
        return True
    return isinstance(node, View) and any(_feeds_product(user, users) for user in users.get(node, ()))
