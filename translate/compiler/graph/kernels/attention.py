"""Flash attention and its gradients. A block keeps some queries or keys, and steps through the others."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce

from translate.compiler.graph.graph import Band
from translate.compiler.graph.index import Axis
from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.compiler.graph.kernels.loops import lettered
from translate.compiler.graph.kernels.products import GROUP_ROWS, dot, operand, precision, tiles_up_to
from translate.compiler.graph.kernels.skipping import Reach
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Writer
from translate.compiler.graph.plans import AttentionPlan, Factors, GradientPlan, KernelCall, SoftmaxPlan
from translate.compiler.graph.sizes import HostSizes
from translate.compiler.graph.terms import Term, reachable
from translate.compiler.ir import build, static
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import AUTO, Choice, Context

# The largest tile along the axis that a block keeps, and along the one that it steps through.
ATTENTION_TILES = Choice(
    "attention_tiles", (AUTO, "16x32", "32x16", "64x32", "64x64", "64x128", "128x32", "128x64", "128x128"), default=AUTO
)
# The ops that make no infinity or NaN of the zeros past the end of an array.
_TAME = ("load", "number", "result", "add", "sub", "mul", "neg", "cast", "where", "tanh", "min", "max")


def write(plan: AttentionPlan, sizes: HostSizes, context: Context) -> KernelCall:
    block = _Block(plan, sizes, context)
    if isinstance(plan, GradientPlan):
        _gradients(block, plan)
    else:
        assert isinstance(plan, SoftmaxPlan)
        _attend(block, plan)
    for store in plan.stores:
        block.e.store(store, [plan.m, *(axis for axis in block.widths if axis in block.e.axes(store.value))])
    axes = [plan.m, plan.n, *block.widths]
    given = [*(sizes.text(axis.size) for axis in axes), precision(plan)]
    if isinstance(plan, GradientPlan):
        given.append("backward=True")
    elif plan.band != Band():
        given.append("banded=True")
    tiles = f"{use('Tiles')}.attention({', '.join(given)})"
    limits = context.choose(ATTENTION_TILES, plan.site)
    if limits != AUTO:
        tiles = f"{tiles_up_to(limits, axes[:2], sizes)}, *{tiles}[2:]"
    rows, *columns = block.w.tiles.shape([plan.m, plan.n, *(each.width for each in plan.outer)])
    # Warps share a product that feeds another only by its rows, so wide totals are no reason for more of them.
    held = static.integer("min", reduce(partial(static.integer, "add"), columns), static.const(256))
    return block.w.finish(plan, axes, tiles, static.product([rows, held]))


class _Block:
    """What the forward and the backward kernels both do."""

    def __init__(self, plan: AttentionPlan, sizes: HostSizes, context: Context) -> None:
        self.plan = plan
        m, n = plan.m, plan.n
        terms = terms_of(plan, plan.roots())
        merger = Merger(indices_of(plan, terms))
        batch = [*merger.merge(plan.parallel), *filter(None, [plan.part])]
        self.widths = list(dict.fromkeys(each.width for each in (*plan.products, *plan.outer)))
        words = lettered(batch, "bhg") | {m: "m", n: "n"} | lettered(self.widths, "def")
        w = self.w = Writer(
            sizes, words | ({plan.part: "part"} if plan.part else {}), [m, n, *self.widths], context.at(plan.site)
        )
        e = self.e = Evaluator(w, plan, terms, merger)
        for term in (plan.shares, *(each.total for each in plan.products)):
            e.declare(term, [*batch, m, n])
        for each in plan.outer:
            e.declare(each.total, [*batch, m, each.width])
        for term in plan.statistics.values() if isinstance(plan, SoftmaxPlan) else ():
            e.declare(term, [*batch, m])
        _place(w, plan, batch)
        w.scopes[0].steps |= dict.fromkeys(self.widths, static.ZERO)  # one tile covers each
        self._reach = Reach(e, plan)
        self._tiles: dict[tuple[Term, Axis, Axis], Value] = {}
        self._multiplied: set[Term] = set()
        self._words = _words_for(plan)
        for each in plan.products:
            self._tile(each.left, m, each)

    def _tile(self, term: Term, rows: Axis, factors: Factors) -> Value:
        """Each is loaded once, even if it is in two products."""
        key = term, rows, factors.width
        if key not in self._tiles:
            summed = [factors.width] if any(term in (each.left, each.right) for each in self.plan.products) else []
            summed += [rows] if any(term is each.right for each in self.plan.outer) else []
            self._tiles[key] = operand(self.e, term, [rows, factors.width], summed, factors.dtype, self._words[term])
        return self._tiles[key]

    def value(self, term: Term) -> Value:
        """A whole tile of a term, after the inner products that it needs."""
        w, plan = self.w, self.plan
        needed = reachable([term])
        for total in dict.fromkeys(each.total for each in plan.products if each.total in needed):
            if total in self._multiplied:
                continue
            product = w.tiles.full([plan.m, plan.n], 0.0, "float32")
            word = "product" if total is plan.products[0].total or isinstance(plan, SoftmaxPlan) else "grad_shares"
            for each in (each for each in plan.products if each.total is total):
                right = Value(build.permute(self._tile(each.right, plan.n, each).expr, [1, 0]))
                product = w.bind(word, dot(w, plan, self._tile(each.left, plan.m, each), right, product))
            self.e.define(total, product)
            self._multiplied.add(total)
        return Value(w.tiles.spread(self.e.value(term), [plan.m, plan.n], "float32"), (plan.m, plan.n))

    @contextmanager
    def steps(self) -> Iterator[Value]:
        """The loop, with each step's scores."""
        with self.w.loop([self.plan.n], None, *self._reach.tiles()):
            scores = self.w.bind("scores", self.value(self.plan.scores))
            self._reach.hide(scores)
            yield scores

    def power(self, exponent: Value, less: Value | None = None) -> Value:
        """It may flush a share under 2**-126 of the largest, where that one is sure to be summed with it."""
        op, plan = self.w.op, self.plan
        exponent = exponent if plan.is_binary else op("mul", exponent, math.log2(math.e))
        is_summed = isinstance(plan, SoftmaxPlan) and plan.outer[0].left is plan.shares
        may_flush = is_summed or all(each.dtype == "float16" for each in plan.outer)
        return op("exp2", op("sub", exponent, less) if less else exponent, approximate=may_flush)

    def add(self, total: Value, factors: Factors) -> None:
        """One step of an outer product."""
        w, plan = self.w, self.plan
        weights = self.value(factors.left)
        varying = (term for term in reachable([factors.left]) if plan.n in self.e.axes(term))
        if any(term.op not in _TAME and term.dtype.startswith("float") for term in varying):
            inside = w.inside([plan.n])
            assert inside
            weights = w.op("where", inside, weights, 0.0)
        if factors.left is not plan.shares:
            weights = w.bind("weights" if isinstance(plan, SoftmaxPlan) else "grad_scores", weights)
        values = self._tile(factors.right, plan.n, factors)
        w.update(total, dot(w, plan, w.tiles.cast(weights, factors.dtype), values, total))


def _place(w: Writer, plan: AttentionPlan, batch: list[Axis]) -> None:
    """Under a causal mask, the long blocks of several heads start before the short ones, which then fill the gaps."""
    number = w.block_number([*batch, plan.m])
    is_uneven = (plan.band.low is None) != (plan.band.high is None) and not plan.part
    if not (is_uneven and batch):
        w.place(number, [*batch, plan.m])
        return
    heads = w.bind("all_heads", w.steps(batch)) if batch[1:] else Value(w.count(batch[0]))
    tiles = w.bind("m_tiles", w.count(plan.m))
    head, tile = w.in_bands(Value(number), heads, tiles, w.choose(GROUP_ROWS))
    w.place(w.bind("head", head).expr if batch[1:] else head.expr, batch)
    w.place(tile.expr, [plan.m])


def _words_for(plan: AttentionPlan) -> dict[Term, str]:
    """What to call the tiles of the matrices."""
    words: dict[Term, str] = {}
    for each in plan.products:
        is_of_scores = each.total in reachable([plan.scores])
        pair = ["queries", "keys"] if is_of_scores else ["grad_attended", "values"]
        left, right = reversed(pair) if isinstance(plan, GradientPlan) and plan.is_by_keys else pair
        words = {each.left: left, each.right: right} | words
    other = "values" if isinstance(plan, SoftmaxPlan) else "grad_attended"
    return {each.right: other for each in plan.outer} | words


def _attend(block: _Block, plan: SoftmaxPlan) -> None:
    w, op, (outer,) = block.w, block.w.op, plan.outer
    top = w.bind("top", w.tiles.full([plan.m], -math.inf, "float32"))
    weight = w.bind("weight", w.tiles.full([plan.m], 0.0, "float32"))
    total = w.bind("total", w.tiles.full([plan.m, outer.width], 0.0, "float32"))
    with block.steps() as scores:
        new_top = w.bind("new_top", op("max", top, w.tiles.reduce("reduce_max", scores, [plan.n])))
        shift = w.bind("shift", op("where", op("eq", new_top, -math.inf), 0.0, new_top))
        shares = w.bind("shares", block.power(op("sub", scores, shift)))
        decay = w.bind("decay", block.power(op("sub", top, shift)))
        w.update(weight, op("add", op("mul", weight, decay), w.tiles.reduce("sum", shares, [plan.n])))
        w.update(top, new_top)
        w.update(total, op("mul", total, decay))
        block.e.define(plan.shares, shares)
        block.add(total, outer)
    for which, term in plan.statistics.items():
        block.e.define(term, top if which == "top" else weight)
    if not plan.part:
        scale = op("truediv", 1.0, weight)
        scale = w.bind("inverse", op("where", op("eq", weight, 0.0), 0.0, scale) if plan.is_safe else scale)
        total = w.bind("attended", op("mul", total, scale))
    block.e.define(outer.total, total)


def _gradients(block: _Block, plan: GradientPlan) -> None:
    w, e = block.w, block.e
    totals = []
    for each in plan.outer:
        needs_gradient = any(term.op == "result" and term is not plan.shares for term in reachable([each.left]))
        word = "grad_queries" if not plan.is_by_keys else "grad_keys" if needs_gradient else "grad_values"
        totals.append(w.bind(word, w.tiles.full([plan.m, each.width], 0.0, "float32")))
    with block.steps() as scores:
        if plan.shift:
            shares = block.power(w.op("sub", scores, e.value(plan.shift)), e.value(plan.offset))
        elif plan.is_binary and all(each.dtype == "bfloat16" for each in plan.outer):
            # The square of the quick power keeps subnormal shares, in fewer instructions than the full one.
            exponent = w.op("sub", w.op("mul", scores, 0.5), w.op("mul", e.value(plan.offset), 0.5))
            roots = w.bind("share_roots", w.op("exp2", exponent, approximate=True))
            shares = w.op("mul", roots, roots)
        else:
            shares = block.power(w.op("sub", scores, e.value(plan.offset)))
        e.define(plan.shares, w.bind("shares", shares))
        for each, total in zip(plan.outer, totals, strict=True):
            block.add(total, each)
    for each, total in zip(plan.outer, totals, strict=True):
        e.define(each.total, total)
