"""Which tiles a block of attention steps through, and which of their scores it hides."""

import math
from functools import reduce

from translate.compiler.graph.kernels.evaluation import Evaluator
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.plans import AttentionPlan
from translate.compiler.graph.sizes import ZERO, Size
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


class Reach:
    def __init__(self, e: Evaluator, plan: AttentionPlan) -> None:
        """It comes before anything that depends on the block's place along `m`."""
        self._e, self._plan = e, plan
        w, m, band = e.w, plan.m, plan.band
        if band.high is not None and band.low is None:  # the longest start first
            steps = w.scopes[0].steps
            steps[m] = w.bind("m_turned", w.op("sub", w.op("sub", w.count(m), 1), steps[m])).expr
        for side in (band.low, band.high):
            if side is not None and side != ZERO:  # a call may give it either sign
                w.sizes.counted_in_int32(m.size + side, m.size - side)
        # The first and the last column that the block's first row sees.
        self._first, self._last = (
            None if side is None else w.bind(word, self._moved(Value(w.start(m)), side))
            for word, side in (("first_seen", band.low), ("last_seen", band.high))
        )

    def _moved(self, index: Value, by: Size) -> Value:
        w = self._e.w
        if by.hint < 0:
            return w.op("sub", index, w.size(by * -1, "behind"))
        return index if by == ZERO else w.op("add", index, w.size(by, "ahead"))

    def tiles(self) -> tuple[ir.Expr, ir.Expr]:
        """The number of the block's first tile, and of the one past its last."""
        w, part = self._e.w, self._plan.part
        start, stop = self._seen_tiles()
        if not part:
            return start, stop
        stop = w.bind("n_tiles", stop).expr
        count = w.op("max", w.op("sub", stop, start), 0) if start != static.ZERO else Value(stop)
        share = w.bind("tiles_per_part", w.op("cdiv", count, w.extent(part)))
        first = w.bind("first_tile", w.op("add", start, w.op("mul", w.start(part), share)))
        return first.expr, w.op("min", w.op("add", first, share), stop).expr

    def _seen_tiles(self) -> tuple[ir.Expr, ir.Expr]:
        e, plan = self._e, self._plan
        w, op = e.w, e.w.op
        starts = [self._first] if self._first else []
        stops = [Value(w.extent(plan.n))]
        if self._last:
            stops.append(op("add", self._last, w.tiles.sizes[plan.m]))
        if plan.ends:
            first = e.masked(plan.ends[0], [plan.m], 2**31 - 1, word="row_starts")
            last = e.masked(plan.ends[1], [plan.m], 0, word="row_stops")
            starts.append(w.bind("start", w.tiles.reduce("reduce_min", first, [plan.m])))
            stops.append(w.bind("stop", w.tiles.reduce("reduce_max", last, [plan.m])))
        size = w.tiles.sizes[plan.n]
        stop = op("cdiv", reduce(lambda a, b: op("min", a, b), stops), size).expr
        if not starts:
            return static.ZERO, stop
        return op("floordiv", reduce(lambda a, b: op("max", a, b), starts, Value(static.ZERO)), size).expr, stop

    def hide(self, scores: Value) -> None:
        """Masks what lies past the end, or outside the band. Most tiles have nothing of that, and skip this."""
        w, plan = self._e.w, self._plan
        op, m, n = w.op, plan.m, plan.n
        end = op("add", w.start(n), w.tiles.sizes[n])
        is_cut = op("gt", end, w.extent(n))
        tests = []
        if self._last and plan.band.high is not None:
            is_cut = op("or", is_cut, op("gt", op("sub", end, 1), self._last))
            tests.append(op("le", w.along(n), self._moved(w.along(m), plan.band.high)))
        if self._first and plan.band.low is not None:
            is_cut = op("or", is_cut, op("lt", op("add", w.start(n), 1), op("add", self._first, w.tiles.sizes[m])))
            tests.append(op("ge", w.along(n), self._moved(w.along(m), plan.band.low)))
        inside = w.inside([n], *tests)
        assert inside
        w.emit(ir.If(is_cut.expr, (ir.Assign(scores.expr, op("where", inside, scores, -math.inf).expr),)))
