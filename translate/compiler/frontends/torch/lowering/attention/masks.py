"""Finds the masks that scores end with, and from them the tiles that a kernel need not visit."""

import math
from dataclasses import dataclass, field
from functools import reduce

from translate.compiler.frontends.torch.lowering.attention.frames import is_cast, sources, unwrapped
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Band, Map, Node, View
from translate.compiler.graph.index import Axis, Index
from translate.compiler.graph.rounding import Precision
from translate.compiler.graph.sizes import ONE, ZERO, Shape, Size, product
from translate.compiler.graph.terms import Term, Terms
from translate.compiler.ir.schedule import AUTO, Choice

_WORTH_SKIPPING = 512  # keys
# Whether a kernel first finds, for each row, the first and last key that a mask of any form leaves.
FIND_ENDS = Choice("find_ends", (AUTO, False, True), default=AUTO)


@dataclass(frozen=True)
class Mask:
    node: Node  # a condition, or a term that is added
    seen_if: bool | None  # the condition's value where a key is seen

    def seen(self, g: Builder) -> Node:
        """Where a key is seen, with the axes of size 1 that the mask had before it was broadcast."""
        own = self.node.args[0] if isinstance(self.node, View) and self.node.kind == "expand" else self.node
        if self.seen_if is None:
            return g.map("ne", own, -math.inf)
        return own if self.seen_if else g.map("invert", own)


@dataclass(frozen=True)
class Masking:
    """`banded` are the masks that the `band` stands for."""

    masks: list[Mask] = field(default_factory=list)
    banded: list[Mask] = field(default_factory=list)
    band: Band = field(default_factory=Band)

    @property
    def settled(self) -> dict[Node, bool]:
        return {unwrapped(each.node): each.seen_if for each in self.banded if each.seen_if is not None}

    @property
    def dropped(self) -> frozenset[Node]:
        return frozenset(unwrapped(each.node) for each in self.banded if each.seen_if is None)


def masking_of(g: Builder, scores: Node, shape: Shape) -> Masking:
    masks = [each for each in _masks_in(g, scores) if each.node.shape[-2:] == shape[-2:]]
    banded, band = [], Band()
    for mask in masks:
        own = _band_of(mask)
        if own and None in (band.low, own.low) and None in (band.high, own.high):
            banded.append(mask)
            band = Band(own.low if band.low is None else band.low, own.high if band.high is None else band.high)
    return Masking(masks, banded, band)


def _masks_in(g: Builder, scores: Node) -> list[Mask]:
    """Those whose -inf reaches the scores."""
    node = unwrapped(scores)
    if not isinstance(node, Map) or node in g.products:
        return []
    if is_cast(node):
        return _masks_in(g, node.args[0])
    numbers = [arg.value if isinstance(arg, graph.Fill) else None for arg in node.args]
    if node.op == "where" and numbers[1:].count(-math.inf) == 1:
        seen_if = numbers[2] == -math.inf
        return [Mask(node.args[0], seen_if), *_masks_in(g, node.args[1 if seen_if else 2])]
    if node.op in ("mul", "truediv") and isinstance(numbers[1], int | float) and 0 < numbers[1] < math.inf:
        return _masks_in(g, node.args[0])
    if node.op == "add" and len(others := [arg for arg in node.args if not sources(g, arg)]) == 1:
        return [Mask(others[0], None), *_masks_in(g, node.args[node.args[0] is others[0]])]
    return []


def _band_of(mask: Mask) -> Band | None:
    """None unless positions alone decide the mask, and it does nothing but hide what lies outside a band."""
    parts = graph.ancestors([mask.node], lambda each: isinstance(each, graph.Anchor))
    if any(isinstance(each, graph.Input | graph.Anchor | graph.InKernel) for each in parts):
        return None
    *_, m, n = axes = [Axis(str(at), size, may_split=False) for at, size in enumerate(mask.node.shape)]
    term = Terms({}, {}, Precision(set(), set())).at(mask.node, tuple(map(Index.of, axes)))
    seen_if = mask.seen_if
    if seen_if is None:
        while term.op == "cast":
            term = term.args[0]
        if term.op != "where" or {each.number for each in term.args[1:]} != {0, -math.inf}:
            return None
        term, seen_if = term.args[0], term.args[1].number == 0
    sides: dict[str, Size] = {}
    for spare in _conditions(term, seen_if) or [Index()]:
        ahead = Index.of(n) - Index.of(m)
        if not (spare + ahead).terms and "high" not in sides:
            sides["high"] = spare.start
        elif not (spare - ahead).terms and "low" not in sides:
            sides["low"] = spare.start * -1
        else:
            return None
    return Band(**sides)


def _conditions(term: Term, value: bool) -> list[Index] | None:
    """Indices that are all natural exactly where the term has this value."""
    if term.op == "natural":
        return [term.data if value else term.data * -1 - ONE]
    if term.op == "invert":
        return _conditions(term.args[0], not value)
    if term.op == ("and" if value else "or"):
        first, second = (_conditions(arg, value) for arg in term.args)
        return first and second and first + second
    if term.op == "where" and term.args[2].number == 0:  # as `tril` of a mask gives
        if term.args[1].number:
            return _conditions(term.args[0], value)
        return _conditions(Term("and", "bool", term.args[:2]), value)
    return None


def has_no_empty_row(g: Builder, band: Band, shape: Shape) -> bool:
    """Whether the example's has none. Every call is then required to agree."""
    queries, keys = shape[-2:]
    pairs = [] if band.high is None else [(ZERO, band.high)]
    pairs += [] if band.low is None else [(queries + band.low, keys)]
    pairs += [] if band.low is None or band.high is None else [(band.low, band.high)]
    return all(a.hint <= b.hint for a, b in pairs) and all(g.sizes.at_most(a, b) for a, b in pairs)


def ends_of(g: Builder, masking: Masking, shape: Shape, by_keys: bool, keeps_empty_rows: bool) -> tuple[Node, ...]:
    """For each query the first key that it sees, and the one past the last; or the same for each key.

    With `keeps_empty_rows`, a query that sees no key counts as seeing all, since its NaN has to reach their gradients.
    """
    frame = next((each.node.shape for each in masking.masks if each not in masking.banded), None)
    if frame is None or (find := g.choose(FIND_ENDS)) is False:
        return ()
    seen = reduce(lambda a, b: g.map("and", a, b), [e.seen(g) for e in masking.masks if e.node.shape == frame])
    axis = len(frame) - (2 if by_keys else 1)
    # The search costs a pass over the mask, which pays only if several heads share that.
    would_pay = frame[axis].hint >= _WORTH_SKIPPING and 4 * product(seen.shape).hint <= product(frame).hint
    if seen.shape[axis] == ONE or not (find is True or would_pay):
        return ()
    if keeps_empty_rows:
        seen = g.map("or", seen, g.map("eq", g.reduce(g.cast(seen, "int32"), "max", [len(frame) - 1]), 0))
    place = g.cast(g.iota(seen.shape, axis), "int32")
    first = g.reduce(g.map("where", seen, place, frame[axis], dtype="int32"), "min", [axis])
    last = g.reduce(g.map("where", seen, g.map("add", place, 1), 0), "max", [axis])
    rows = frame[-1 if by_keys else -2]
    ends = (g.expand(g.transpose(each) if by_keys else each, (*frame[:-2], rows, ONE)) for each in (first, last))
    return tuple(g.reshape(each, (*shape[:-2], rows, ONE)) for each in ends)
