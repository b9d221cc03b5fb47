"""The few primitives that torch's ops are lowered to. A node says what each element is, and not where it is kept."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from translate.compiler.graph.index import Index, Position
from translate.compiler.graph.sizes import Shape, Size, Variable

_SERIALS = itertools.count()


@dataclass(frozen=True)
class Origin:
    """The call of torch that a node comes from."""

    op: str = ""
    line: int = 0
    variable: str = ""  # what that line assigns
    call: int = -1  # tells apart the calls of one line

    @property
    def site(self) -> str:
        """How a schedule names it."""
        return f"{self.op}.{self.call}" if self.op else "input"


@dataclass(frozen=True)
class HostNumber:
    """A float that the host code works out."""

    text: str


@dataclass(eq=False)
class Node:
    shape: Shape
    dtype: str
    args: tuple[Node, ...] = ()
    origin: Origin = field(default=Origin(), kw_only=True)
    serial: int = field(default_factory=lambda: next(_SERIALS), kw_only=True)


@dataclass(eq=False)
class Input(Node):
    name: str = ""


@dataclass(eq=False)
class Fill(Node):
    value: bool | int | float | Size | HostNumber = 0


@dataclass(eq=False)
class Iota(Node):
    """Each element's index along one axis."""

    axis: int = 0


@dataclass(eq=False)
class Map(Node):
    """An elementwise op of the IR; or `cast`, `round_to` (which must round), `same`, `fast_exp2` or `fast_div`."""

    op: str = ""


@dataclass(eq=False)
class Check(Map):
    """Its argument, which a kernel asserts and does not store."""

    message: str = ""


@dataclass(eq=False)
class View(Node):
    """Elements of its argument. Where `source` gives a checked index that lies outside, it has `fill`."""

    kind: str = ""  # reshape, permute, expand, or anything else
    source: Callable[[Position], Position] = tuple
    target: Callable[[Position], Position] | None = None  # the inverse, where it has each element at most once
    fill: float | None = None
    detail: Any = None  # of a permutation, its order


@dataclass(eq=False)
class Concat(Node):
    axis: int = 0


@dataclass(eq=False)
class Gather(Node):
    """Elements of its first argument. The others give their indices, one for each axis."""


@dataclass(eq=False)
class Random(Node):
    """Whether each element is kept, or with no probability, a uniform number. Its argument is the seed."""

    probability: float | None = None


@dataclass(eq=False)
class Anchor(Node):
    """A node that needs a kernel, or a place in one, and cannot be worked out element by element."""


@dataclass(eq=False)
class Keep(Anchor):
    """Its argument, written to memory."""


@dataclass(eq=False)
class Reduce(Anchor):
    """It keeps the reduced axes, with size 1.

    One pass of `kind` gives several results, of which this is `which`. With `parts`, each of so many blocks reduces a
    share, and a first axis counts them.
    """

    kind: str = ""  # sum, prod, max, min, argmax, argmin, moments or softmax
    which: str = ""
    axes: tuple[int, ...] = ()
    is_serial: bool = False  # the axes are short, as a window's are, and are stepped through
    parts: Size | None = None


@dataclass(eq=False)
class Scan(Anchor):
    kind: str = ""  # sum or prod
    axis: int = 0


@dataclass(eq=False)
class Product(Anchor):
    """[..., taps..., M, K] by [..., taps..., K, N], summed over the taps too. `parts` is as for a reduction."""

    taps: int = 0
    parts: Size | None = None
    is_tf32: bool = False


@dataclass(eq=False)
class InKernel(Node):
    """Stands for values that only an attention kernel has, a tile at a time."""


@dataclass(eq=False)
class InnerProduct(InKernel):
    """The sum of `left @ right.mT` over its pairs, each of which has [..., queries, width] and [..., keys, width]."""

    pairs: tuple[tuple[Node, Node], ...] = ()


@dataclass(frozen=True)
class Band:
    """Row `i` has the columns from `i + low` to `i + high`. None leaves that side open."""

    low: Size | None = None
    high: Size | None = None

    def transposed(self) -> Band:
        low, high = (None if each is None else each * -1 for each in (self.high, self.low))
        return Band(low, high)


@dataclass(eq=False, kw_only=True)
class TiledProduct(Anchor):
    """`weights @ values`, where the weights are a softmax's and never lie in memory.

    `scores` and `weights` are [..., queries, keys], and are no arguments. Those are whatever they read from outside.
    """

    values: Node
    products: tuple[InnerProduct, ...]
    scores: Node
    shares: InKernel  # stands for the softmax in `weights`
    weights: Node
    is_binary: bool  # the scores are exponents of 2, and not of e
    band: Band  # outside it, the scores count as -inf
    ends: tuple[Node, ...]  # for each row, if known: the first column that it sees, and the one past its last
    is_tf32: bool


@dataclass(eq=False, kw_only=True)
class Attention(TiledProduct):
    """With `parts`, each block takes a share of the keys. A first axis counts them, and the sum is not yet divided."""

    is_safe: bool  # a row with no key left gives zeros
    parts: Size | None = None


@dataclass(eq=False)
class RowStatistic(Anchor):
    """Of its argument, an `Attention`: the `top` score of each row, or the `weight` that its shares add up to."""

    which: str = ""


@dataclass(eq=False, kw_only=True)
class AttentionGradient(TiledProduct):
    """Its shares are `2 ** (scores - shift - offset)`, where only the first difference may need a change of base."""

    shift: Node | None
    offset: Node
    is_by_keys: bool  # the weights are transposed, and `band` and `ends` speak of that


@dataclass(eq=False)
class Scatter(Anchor):
    """Its first argument, with the second's elements put or added at the indices that the others give."""

    adds: bool = False
    views: tuple[View, ...] = ()  # through which it writes, the outermost first. With no indices it fills that one.


@dataclass(eq=False)
class Outcome(Anchor):
    """One of the tensors that its argument, a `HostWork`, leaves in memory."""


@dataclass(eq=False)
class HostWork(Anchor):
    """Work that the host code does or directs. It has no elements of its own."""

    outcomes: list[Outcome | None] = field(default_factory=list)

    def outcome(self, shape: Shape, dtype: str) -> Outcome:
        node = Outcome(shape, dtype, (self,), origin=self.origin)
        self.outcomes.append(node)
        return node


@dataclass(eq=False)
class LibraryCall(HostWork):
    op: str = ""  # such as `aten.cummax.default`
    arguments: Callable[[list[Any]], Any] = list  # all of the op's, given what stands for each of the node's
    function: str = ""  # of the support code, if one runs the op
    takes_views: bool = False  # its arguments may have any strides
    # For each result, the order of its axes that the outcome has. None is for one that only another call reads.
    orders: Sequence[tuple[int, ...] | None] = ()


@dataclass(eq=False)
class HostLoop(HostWork):
    """Its arguments are the first values of what is `carried`, and then all that its body reads from outside.

    Its outcomes are the last values of what is `carried` and `kept`, and then all values of what is `stacked`.
    """

    counter: Variable = field(init=False)
    count: Size = field(init=False)
    carried: list[tuple[Input, Node]] = field(init=False)  # each as a round gets it, and as it hands it on
    kept: list[Node] = field(init=False)
    stacked: list[Node] = field(init=False)

    @property
    def results(self) -> list[Node]:
        """Of one round."""
        return [*(node for _, node in self.carried), *self.kept, *self.stacked]


def next_serial() -> int:
    return next(_SERIALS)


def ancestors(nodes: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The nodes and all that they are made of, each after its arguments. Those that `stop` are not looked into."""
    found: dict[Node, None] = {}
    pending = [(node, False) for node in reversed(list(nodes))]
    while pending:
        node, is_open = pending.pop()
        if is_open or stop(node):
            found.setdefault(node)
        elif node not in found:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(found)


def under_views(node: Node) -> Node:
    while isinstance(node, View):
        node = node.args[0]
    return node


def replaced(position: Position, axis: int, *indices: Index) -> Position:
    """The position with the index of one axis replaced by any number of others."""
    return (*position[:axis], *indices, *position[axis + 1 :])
