"""What the scheduler asks of a kernel, and what the host code has to know of the kernel that was written."""

import functools
from dataclasses import dataclass, field, replace

from translate.compiler.graph.graph import Band, Node
from translate.compiler.graph.index import Axis, Index, Part
from translate.compiler.graph.sizes import ZERO, Size
from translate.compiler.graph.terms import Buffer, Term, reachable, values_in
from translate.compiler.ir import nodes as ir


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Index
    value: Term
    inside: tuple[Part, ...] = ()  # checked indices, outside which there is nothing to store
    adds: bool = False
    is_partial: bool = False  # the rest of the buffer keeps what an earlier kernel wrote


@dataclass(eq=False)
class Reduction:
    """One reduction or scan along the kernel's rows. A `result` term's data is this, and which of its results."""

    kind: str
    value: Term
    place: Index  # how far along the row an element is


@dataclass
class Plan:
    stores: list[Store]
    parallel: list[Axis]
    nodes: list[Node]  # all that it works out
    part: Axis | None = None  # which share of the reduced axes a block takes
    reduced: list[Axis] = field(default_factory=list)
    site: str = field(kw_only=True)  # where a schedule makes its choices
    replaced: dict[Buffer, Buffer] = field(default_factory=dict, kw_only=True)  # whose memory each result takes over

    def operands(self) -> list[Term]:
        """What is multiplied or reduced."""
        return []

    @functools.cached_property
    def loads(self) -> list[Term]:
        in_offsets = (term for store in self.stores for term in values_in(store.offset))
        terms = reachable([*self.roots(), *(store.value for store in self.stores), *in_offsets])
        return [term for term in terms if term.op == "load"]

    def roots(self) -> list[Term]:
        """All that it works out, but for what it stores."""
        return self.operands()

    def read(self) -> list[Buffer]:
        return list(dict.fromkeys(load.data[0] for load in self.loads))

    def written(self) -> list[Buffer]:
        return list(dict.fromkeys(store.buffer for store in self.stores if not store.buffer.assertion))

    def rename(self, old: Buffer, new: Buffer, start: Size = ZERO) -> None:
        """Has it read and write another buffer, from this offset on."""
        for load in self.loads:
            load.data = (new, load.data[1] + start) if load.data[0] is old else load.data
        self.stores = [
            replace(each, buffer=new, offset=each.offset + start) if each.buffer is old else each
            for each in self.stores
        ]


@dataclass
class LoopPlan(Plan):
    reductions: list[Reduction] = field(default_factory=list)
    is_serial: bool = False

    def operands(self) -> list[Term]:
        return [reduction.value for reduction in self.reductions]


@dataclass(kw_only=True)
class TwoWayPlan(LoopPlan):
    """Sums along rows and along columns at once. Each block takes a share of the rows, and holds a whole row."""

    columns: list[Reduction]

    def operands(self) -> list[Term]:
        return [reduction.value for reduction in (*self.reductions, *self.columns)]


@dataclass(frozen=True)
class Factors:
    """Two matrices, and the `result` term to which their product is added."""

    left: Term
    right: Term
    total: Term
    width: Axis  # the one of their three axes that is not the plan's `m` or `n`
    dtype: str


@dataclass(kw_only=True)
class ProductPlan(Plan):
    """`parallel` is the batch, and `reduced` the taps. Its products are all summed along one axis."""

    m: Axis
    n: Axis
    products: list[Factors]
    is_tf32: bool

    def operands(self) -> list[Term]:
        return [term for each in self.products for term in (each.left, each.right)]


@dataclass(kw_only=True)
class AttentionPlan(ProductPlan):
    """A block takes some of `m`, and steps along `n`.

    Its `products` are [m, width] by [n, width], and give the scores. The `outer` ones are [m, n] by [n, width].
    """

    scores: Term
    shares: Term
    outer: list[Factors]
    is_binary: bool
    band: Band
    ends: list[Term]

    def operands(self) -> list[Term]:
        return [*super().operands(), *(each.right for each in self.outer)]

    def roots(self) -> list[Term]:
        return [*self.operands(), self.scores, *(each.left for each in self.outer), *self.ends]


@dataclass(kw_only=True)
class SoftmaxPlan(AttentionPlan):
    """The forward pass. `statistics` has the terms of those that are stored."""

    is_safe: bool
    statistics: dict[str, Term]


@dataclass(kw_only=True)
class GradientPlan(AttentionPlan):
    shift: Term | None
    offset: Term
    is_by_keys: bool

    def roots(self) -> list[Term]:
        return [*super().roots(), *filter(None, [self.shift]), self.offset]


@dataclass
class KernelCall:
    function: ir.Function
    tiles: list[str]  # the names of its tile sizes
    choice: str  # host code that gives them
    blocks: str
    arguments: list[str]
    reads: list[Buffer]
    packed: frozenset[str] = frozenset()  # the parameters that are given contiguous views
