"""Rebuilds an expression of scores in one shape, with stand-ins for what a kernel works out a tile at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder, resized
from translate.compiler.graph.graph import InKernel, InnerProduct, Map, Node, View, replaced
from translate.compiler.graph.index import Axes, splitting
from translate.compiler.graph.sizes import ONE, ZERO, Shape, Size
from translate.compiler.ir import dtypes
from translate.compiler.ir.host_code import use

WIDEST_HEAD = 256
_CASTS = ("cast", "round_to", "same")


def unwrapped(node: Node) -> Node:
    """The node under views that keep the order of its elements."""
    while isinstance(node, View) and (node.kind == "reshape" or _moves_only_ones(node)):
        node = node.args[0]
    return node


def _moves_only_ones(view: View) -> bool:
    order = [axis for axis in view.detail if view.args[0].shape[axis] != ONE] if view.kind == "permute" else [1, 0]
    return order == sorted(order)


def is_cast(node: Node) -> bool:
    """Whether it only converts between floats."""
    return isinstance(node, Map) and node.op in _CASTS and {node.dtype, node.args[0].dtype} <= set(dtypes.FLOATS)


def sources(g: Builder, node: Node) -> list[Node]:
    """The products and the softmaxes that it is worked out from, element by element."""
    found: dict[Node, None] = {}
    pending = [unwrapped(node)]
    while pending:
        if (each := pending.pop()) not in found:
            found[each] = None
            if isinstance(each, Map) and each not in g.products and each not in g.softmaxes:
                pending += map(unwrapped, each.args)
    return [each for each in found if each in g.products or each in g.softmaxes]


def repeats(node: Node, axis: int) -> Size:
    """How many neighbours along the axis are copies of one another, as the keys of grouped heads are."""

    def count(axes: Axes) -> Size:
        at, groups = axes.position(node.shape)
        inner = node
        while isinstance(inner, View) or is_cast(inner):
            at = inner.source(at) if isinstance(inner, View) else at
            inner = inner.args[0]
        innermost = groups[axis][-1:]
        return ONE if not innermost or any(innermost[0] in index.axes() for index in at) else innermost[0].size

    return splitting(count)


@dataclass
class Frame:
    """`shape` is [..., queries, keys]. With a `group`, so many heads of its last leading axis become rows of one."""

    g: Builder
    shape: Shape
    known: dict[Node, Node] = field(default_factory=dict)  # what has been rebuilt, or is to be replaced
    settled: Mapping[Node, bool] = field(default_factory=dict)  # conditions that have this value wherever it matters
    dropped: frozenset[Node] = frozenset()  # terms that are 0 wherever it matters
    group: Size = ONE
    taken: list[Node] = field(default_factory=list)  # the products that have stand-ins

    @property
    def folded(self) -> Shape:
        if self.group == ONE:
            return self.shape
        *batch, heads, queries, keys = self.shape
        return *batch, heads.over(self.group) or ONE, self.group * queries, keys

    def by_queries(self, matrix: Node) -> Node:
        return self.g.reshape(matrix, (*self.folded[:-1], matrix.shape[-1]))

    def by_keys(self, matrix: Node) -> Node:
        """[..., keys, width], with one head of each group."""
        matrix = self.g.reshape(matrix, (*self.shape[:-2], *matrix.shape[-2:]))
        if self.group == ONE:
            return matrix
        axis, step = len(self.shape) - 3, self.group
        shape = resized(matrix.shape, axis, self.folded[-3])
        return self.g.view(matrix, shape, "heads", lambda at: replaced(at, axis, at[axis] * step), step)

    def takes(self, node: Node) -> bool:
        """Whether it is a product that a kernel can work out a tile of in one step."""
        if node not in self.g.products:
            return False
        a, b = self.g.products[node]
        fits = (a.shape[-2], b.shape[-1]) == self.shape[-2:] and a.shape[-1] != ONE and a.shape[-1].hint <= WIDEST_HEAD
        return fits and a.dtype in (*dtypes.HALVES, "float32")

    def of(self, node: Node) -> Node:
        node = unwrapped(node)
        if node not in self.known:
            self.known[node] = self._rebuilt(node)
        return self.known[node]

    def _rebuilt(self, node: Node) -> Node:
        g = self.g
        if self.takes(node):
            a, b = g.products[node]
            self.taken.append(node)
            return self._product(node, self._pairs(self.by_queries(a), self.by_keys(g.transpose(b))))
        is_inside = any(each in self.known or self.takes(each) for each in sources(g, node))
        if not isinstance(node, Map) or not is_inside or node in g.softmaxes or node in g.products:
            return g.reshape(node, self.folded)
        args = [unwrapped(arg) for arg in node.args]
        if node.op == "where" and args[0] in self.settled:
            return self.of(args[1] if self.settled[args[0]] else args[2])
        if node.op == "add" and self.dropped.intersection(args):
            return self.of(args[args[0] in self.dropped])
        args = [self.of(arg) for arg in args]
        pairs = [pair for arg in args if isinstance(arg, InnerProduct) for pair in arg.pairs]
        if node.op == "add" and all(isinstance(arg, InnerProduct) for arg in args):
            return self._product(node, pairs)
        return g.remade(node, Map, self.folded, node.dtype, *args, op=node.op)

    def _product(self, node: Node, pairs: Iterable[tuple[Node, Node]]) -> Node:
        return self.g.remade(node, InnerProduct, self.folded, node.dtype, pairs=tuple(pairs))

    def _pairs(self, *matrices: Node) -> list[tuple[Node, Node]]:
        """A width such as 192 is taken in two, since one tile for it would be a quarter empty."""
        g, width = self.g, matrices[0].shape[-1]
        g.sizes.at_most(width, Size.of(WIDEST_HEAD))
        half = 1 << (width.hint - 1).bit_length() - 1
        if half < 128 or width.hint - half > half // 2:
            return [(matrices[0], matrices[1])]
        text = f"{use('power_above')}({width}) // 2"
        front = Size.of(half) if width.literal else g.sizes.derived(text, half, "front_size")
        spans = (ZERO, front), (front, g.sizes.named(width - front, "back_size"))
        left, right = ([g.slice(each, len(each.shape) - 1, *span) for span in spans] for each in matrices)
        return list(zip(left, right, strict=True))

    def is_apart(self, leaves: Iterable[Node]) -> bool:
        """Whether these need none of the products that were taken, which would then be in memory after all."""
        first = min((each.serial for each in self.taken), default=0)
        return set(self.taken).isdisjoint(graph.ancestors(leaves, lambda node: node.serial < first))


def contents(*nodes: Node) -> tuple[tuple[InnerProduct, ...], list[Node]]:
    """The inner products that rebuilt nodes have, and all else that they read."""
    inside: dict[Node, bool] = {}
    for node in graph.ancestors(nodes, lambda node: not isinstance(node, Map)):
        inside[node] = isinstance(node, InKernel) or (isinstance(node, Map) and any(inside[arg] for arg in node.args))
    read = [*nodes, *(arg for node in inside if inside[node] and isinstance(node, Map) for arg in node.args)]
    products = tuple(node for node in inside if isinstance(node, InnerProduct))
    return products, list(dict.fromkeys(node for node in read if not inside[node]))


def factors(node: Node, of: Node) -> list[tuple[str, Node]] | None:
    """What `of` is multiplied or divided by, or kept where, to give the node. None if it is no multiple of that."""
    if node is of:
        return []
    if is_cast(node):
        return factors(node.args[0], of)
    if not isinstance(node, Map) or node.op not in ("mul", "truediv", "where"):
        return None
    holding = [at for at, arg in enumerate(node.args) if of in graph.ancestors([arg], _is_leaf)]
    if len(holding) != 1 or (rest := factors(node.args[holding[0]], of)) is None:
        return None
    (at,) = holding
    if node.op == "where":
        return [*rest, (f"where {at}", node.args[0])] if at and is_zero(node.args[3 - at]) else None
    return None if node.op == "truediv" and at else [*rest, *_flattened(node.op, node.args[1 - at])]


def _is_leaf(node: Node) -> bool:
    return not isinstance(node, Map)


def _flattened(op: str, node: Node) -> list[tuple[str, Node]]:
    node = unwrapped(node)
    if isinstance(node, Map) and (node.op in _CASTS and node.dtype in dtypes.FLOATS):
        return _flattened(op, node.args[0])
    if isinstance(node, Map) and node.op == op == "mul" and node.dtype in dtypes.FLOATS:
        return [each for arg in node.args for each in _flattened(op, arg)]
    return [(op, node)]


def is_zero(node: Node) -> bool:
    return isinstance(node, graph.Fill) and node.value == 0
