"""Flash attention: a block takes some queries, and goes through the keys with a running softmax."""

import math

from translate.frontends.host_code import use
from translate.frontends.torch.index import Index
from translate.frontends.torch.kernels.arrays import Merger
from translate.frontends.torch.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.frontends.torch.kernels.loops import lettered
from translate.frontends.torch.kernels.products import dot, operand, precision
from translate.frontends.torch.kernels.values import Value
from translate.frontends.torch.kernels.writer import Writer
from translate.frontends.torch.plans import AttentionPlan, Launch
from translate.frontends.torch.sizes import Size, Sizes
from translate.frontends.torch.terms import Term
from translate.ir import nodes as ir

_LOG2_E = math.log2(math.e)


def _causal(plan: AttentionPlan) -> tuple[Term, Size | None]:
    """If the scores' last step hides the keys past `query + reach`: the scores before that, and the reach."""
    scores, kept = plan.scores, None
    if scores.op == "add" and scores.args[1].op == "where":
        scores, kept = scores.args[1], scores.args[0]
    hidden = [arg.number == -math.inf for arg in scores.args[1:]]
    if scores.op != "where" or scores.args[0].op != "natural" or sum(hidden) != 1:
        return plan.scores, None
    other, test = scores.args[1 + hidden[0]], scores.args[0].data
    reach = (test * -1 - Size.of(1) if hidden[0] else test) - Index.of(plan.m) + Index.of(plan.n)
    return (plan.scores, None) if reach.terms or (kept and other.number != 0) else (kept or other, reach.start)


def _scaled(e: Evaluator, plan: AttentionPlan, scores: Term) -> tuple[Value, str]:
    """The scores, and the function to take of them. A plain factor takes log2(e) with it, which saves a step."""
    w, is_scaled = (
        e.w,
        scores.op in ("mul", "truediv") and scores.args[0] is plan.product and not e.axes(scores.args[1]),
    )
    if scores is not plan.product and not is_scaled:
        return Value(w.tiles.spread(e.value(scores), [plan.m, plan.n], "float32"), (plan.m, plan.n)), "exp"
    factor = (
        w.op(scores.op, _LOG2_E, e.value(scores.args[1])) if is_scaled else Value(ir.Const(_LOG2_E, ir.Number("float")))
    )
    factor = w.bind("scale", factor, w.scopes[0]) if isinstance(factor.expr, ir.Op) else factor
    return w.op("mul", e.value(plan.product), factor), "exp2"


def write(plan: AttentionPlan, sizes: Sizes) -> Launch:
    (scores_term, reach), (m, d, n, v) = _causal(plan), (plan.m, plan.k, plan.n, plan.e)
    terms = terms_of(plan, [plan.a, plan.b, plan.v, scores_term])
    merger = Merger(indices_of(plan, terms))
    batch = merger.merge(plan.parallel)
    w = Writer(sizes, lettered(batch, "bhg") | {m: "m", d: "d", n: "n", v: "e"}, [m, d, n, v])
    e, op = Evaluator(w, plan, terms, merger), w.op
    e.declare(plan.product, [*batch, m, n])
    e.declare(plan.total, [*batch, m, v])
    w.unravel(w.block_number([*batch, m]), [*batch, m])
    steps, stop = w.scopes[0].steps, w.extent(n)
    steps |= dict.fromkeys((d, v), ir.Const(0, ir.Number("int")))
    if reach is not None:
        steps[m] = w.bind("m_turned", op("sub", op("sub", w.count(m), 1), steps[m])).expr  # the longest start first
        seen = w.bind("first_reach", op("add", w.start(m), w.size(reach, "reach")))
        stop = op("min", stop, op("add", seen, w.tiles.sizes[m])).expr
    queries = operand(e, plan.a, [m, d], d, plan.dtype, "queries")
    top, weight = (
        w.bind("top", w.tiles.full([m], -math.inf, "float32")),
        w.bind("weight", w.tiles.full([m], 0.0, "float32")),
    )
    total = w.bind("total", w.tiles.full([m, v], 0.0, "float32"))
    with w.loop([n], stop=op("cdiv", stop, w.tiles.sizes[n]).expr):
        keys = operand(e, plan.b, [d, n], d, plan.dtype, "keys")
        e.define(plan.product, w.bind("product", dot(w, plan, queries, keys, w.tiles.full([m, n], 0.0, "float32"))))
        scaled, power = _scaled(e, plan, scores_term)
        scores, last = w.bind("scores", scaled), op("add", w.start(n), w.tiles.sizes[n])
        is_cut, causal = op("gt", last, w.extent(n)), list[Value]()
        if reach is not None:
            is_cut = op("or", is_cut, op("gt", op("sub", last, 1), seen))
            causal = [op("le", w.along(n), op("add", w.along(m), w.size(reach, "reach")))]
        inside = w.inside([n], *causal)
        assert inside
        w.emit(ir.If(is_cut.expr, (ir.Assign(scores.expr, op("where", inside, scores, -math.inf).expr),)))
        new_top = w.bind("new_top", op("max", top, w.tiles.reduce("reduce_max", scores, [n])))
        shift = w.bind("shift", op("where", op("eq", new_top, -math.inf), 0.0, new_top))
        shares, decay = (
            w.bind("shares", op(power, op("sub", scores, shift))),
            w.bind("decay", op(power, op("sub", top, shift))),
        )
        w.update(weight, op("add", op("mul", weight, decay), w.tiles.reduce("sum", shares, [n])))
        w.update(top, new_top)
        w.update(total, op("mul", total, decay))
        values = operand(e, plan.v, [n, v], n, plan.dtype, "values")
        w.update(total, dot(w, plan, w.tiles.cast(shares, plan.dtype), values, total))
    scale = op("truediv", 1.0, weight)
    scale = w.bind("inverse", op("where", op("eq", weight, 0.0), 0.0, scale) if plan.is_safe else scale)
    e.define(plan.total, w.bind("attended", op("mul", total, scale)))
    for store in plan.stores:
        e.store(store, [m, v])
    given = ", ".join(sizes.text(axis.size) for axis in (m, n, d, v))
    return w.finish(plan, [m, n, d, v], f"{use('Tiles')}.attention({given}, {precision(plan)})")
