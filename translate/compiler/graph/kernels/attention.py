"""Flash attention: a block takes some queries, and goes through the keys with a running softmax."""

import math

from translate.compiler.graph.index import Axis, Index
from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.compiler.graph.kernels.loops import lettered
from translate.compiler.graph.kernels.products import dot, operand, precision, tiles_up_to
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Writer
from translate.compiler.graph.plans import AttentionPlan, KernelCall
from translate.compiler.graph.sizes import HostSizes, Size
from translate.compiler.graph.terms import Term
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import AUTO, Choice, Context

_LOG2_E = math.log2(math.e)
# The largest tile along the queries and the keys.
ATTENTION_TILES = Choice(
    "attention_tiles", (AUTO, "16x32", "32x16", "64x32", "64x64", "128x64", "128x128"), default=AUTO
)


def _causal(plan: AttentionPlan) -> tuple[Term, Size | None]:
    """If the scores' last step hides the keys past `query + reach`: the scores before that, and the reach."""
    masked = plan.scores
    unmasked = None
    if masked.op == "add" and masked.args[1].op == "where":  # a mask of 0 and -inf, which is added
        unmasked, masked = masked.args
    if masked.op != "where" or masked.args[0].op != "natural":
        return plan.scores, None
    test, then, otherwise = masked.args
    hides_if_true = then.number == -math.inf
    if hides_if_true == (otherwise.number == -math.inf):
        return plan.scores, None
    shown = otherwise if hides_if_true else then
    spare = test.data * -1 - Size.of(1) if hides_if_true else test.data  # not negative where a key is seen
    reach = spare - Index.of(plan.m) + Index.of(plan.n)
    if reach.terms or (unmasked and shown.number != 0):
        return plan.scores, None
    return unmasked or shown, reach.start


def _scaled(e: Evaluator, plan: AttentionPlan, scores: Term) -> tuple[Value, str]:
    """The scores, and the function to take of them. A plain factor takes log2(e) with it, which saves a step."""
    w = e.w
    is_scaled = scores.op in ("mul", "truediv") and scores.args[0] is plan.product and not e.axes(scores.args[1])
    if scores is not plan.product and not is_scaled:
        return Value(w.tiles.spread(e.value(scores), [plan.m, plan.n], "float32"), (plan.m, plan.n)), "exp"
    factor = w.op(scores.op, _LOG2_E, e.value(scores.args[1])) if is_scaled else Value(static.const(_LOG2_E))
    factor = w.bind("scale", factor, w.scopes[0]) if isinstance(factor.expr, ir.Op) else factor
    return w.op("mul", e.value(plan.product), factor), "exp2"


def _hide_keys(w: Writer, plan: AttentionPlan, scores: Value, reach: Size | None, first_reach: Value | None) -> None:
    """Masks the keys past the end, and those past each query's reach. Most tiles have neither, and skip this."""
    op, m, n = w.op, plan.m, plan.n
    end = op("add", w.start(n), w.tiles.sizes[n])
    is_cut = op("gt", end, w.extent(n))
    causal = []
    if reach is not None and first_reach is not None:
        is_cut = op("or", is_cut, op("gt", op("sub", end, 1), first_reach))
        causal.append(op("le", w.along(n), op("add", w.along(m), w.size(reach, "reach"))))
    inside = w.inside([n], *causal)
    assert inside
    w.emit(ir.If(is_cut.expr, (ir.Assign(scores.expr, op("where", inside, scores, -math.inf).expr),)))


def _softmax_step(w: Writer, scores: Value, keys: Axis, power: str, top: Value, weight: Value, total: Value) -> Value:
    """Moves the running softmax to a tile's new maximum, and returns the shares of the tile's keys."""
    op = w.op
    new_top = w.bind("new_top", op("max", top, w.tiles.reduce("reduce_max", scores, [keys])))
    shift = w.bind("shift", op("where", op("eq", new_top, -math.inf), 0.0, new_top))
    # Like torch's own kernels, this may flush a share that is under 2**-126 of the largest.
    shares = w.bind("shares", op(power, op("sub", scores, shift), approximate=power == "exp2"))
    decay = w.bind("decay", op(power, op("sub", top, shift), approximate=power == "exp2"))
    w.update(weight, op("add", op("mul", weight, decay), w.tiles.reduce("sum", shares, [keys])))
    w.update(top, new_top)
    w.update(total, op("mul", total, decay))
    return shares


def write(plan: AttentionPlan, sizes: HostSizes, context: Context) -> KernelCall:
    scores_term, reach = _causal(plan)
    m, d, n, v = plan.m, plan.k, plan.n, plan.e  # along the queries, a query, the keys, and a value
    terms = terms_of(plan, [plan.a, plan.b, plan.v, scores_term])
    merger = Merger(indices_of(plan, terms))
    batch = merger.merge(plan.parallel)
    w = Writer(sizes, lettered(batch, "bhg") | {m: "m", d: "d", n: "n", v: "e"}, [m, d, n, v])
    e = Evaluator(w, plan, terms, merger)
    op = w.op
    e.declare(plan.product, [*batch, m, n])
    e.declare(plan.total, [*batch, m, v])
    w.unravel(w.block_number([*batch, m]), [*batch, m])
    steps = w.scopes[0].steps
    steps |= dict.fromkeys((d, v), static.ZERO)  # one tile covers each
    stop = w.extent(n)
    first_reach = None
    if reach is not None:
        steps[m] = w.bind("m_turned", op("sub", op("sub", w.count(m), 1), steps[m])).expr  # the longest start first
        first_reach = w.bind("first_reach", op("add", w.start(m), w.size(reach, "reach")))
        stop = op("min", stop, op("add", first_reach, w.tiles.sizes[m])).expr
    queries = operand(e, plan.a, [m, d], d, plan.dtype, "queries")
    top = w.bind("top", w.tiles.full([m], -math.inf, "float32"))
    weight = w.bind("weight", w.tiles.full([m], 0.0, "float32"))
    total = w.bind("total", w.tiles.full([m, v], 0.0, "float32"))
    with w.loop([n], stop=op("cdiv", stop, w.tiles.sizes[n]).expr):
        keys = operand(e, plan.b, [d, n], d, plan.dtype, "keys")
        e.define(plan.product, w.bind("product", dot(w, plan, queries, keys, w.tiles.full([m, n], 0.0, "float32"))))
        scaled, power = _scaled(e, plan, scores_term)
        scores = w.bind("scores", scaled)
        _hide_keys(w, plan, scores, reach, first_reach)
        shares = _softmax_step(w, scores, n, power, top, weight, total)
        values = operand(e, plan.v, [n, v], n, plan.dtype, "values")
        w.update(total, dot(w, plan, w.tiles.cast(shares, plan.dtype), values, total))
    scale = op("truediv", 1.0, weight)
    scale = w.bind("inverse", op("where", op("eq", weight, 0.0), 0.0, scale) if plan.is_safe else scale)
    e.define(plan.total, w.bind("attended", op("mul", total, scale)))
    for store in plan.stores:
        e.store(store, [m, v])
    extents = ", ".join(sizes.text(axis.size) for axis in (m, n, d, v))
    tiles = f"{use('Tiles')}.attention({extents}, {precision(plan)})"
    limits = context.choose(ATTENTION_TILES, plan.site)
    if limits != AUTO:
        tiles = f"{tiles_up_to(limits, [m, n], sizes)}, *{tiles}[2:]"
    return w.finish(plan, [m, n, d, v], tiles)
