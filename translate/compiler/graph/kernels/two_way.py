"""A kernel that sums a matrix along its rows and its columns, and reads it once, as a norm's backward pass needs."""

from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.compiler.graph.kernels.loops import lettered, rounds_of
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Writer
from translate.compiler.graph.plans import KernelCall, TwoWayPlan
from translate.compiler.graph.sizes import HostSizes
from translate.compiler.ir import static
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import Context


def write(plan: TwoWayPlan, sizes: HostSizes, context: Context) -> KernelCall:
    assert plan.part
    along_rows = [reduction for each in rounds_of(plan) for reduction in each]
    terms = terms_of(plan, [reduction.value for reduction in (*along_rows, *plan.columns)])
    merger = Merger(indices_of(plan, terms))
    rows, (column,) = merger.merge(plan.parallel), plan.reduced
    tiled = [rows[-1], column]
    w = Writer(sizes, lettered(rows, "ijkl") | {column: "r", plan.part: "part"}, tiled, context.at(plan.site))
    e = Evaluator(w, plan, terms, merger)
    results = {term.data[0]: term for term in terms if term.op == "result"}
    for reduction, term in results.items():
        e.declare(term, [plan.part, column] if reduction in plan.columns else rows)
    w.place(w.block_number([plan.part]), [plan.part])
    w.scopes[0].steps[column] = static.ZERO  # one tile covers it
    lanes = {each: w.bind("column_lanes", w.tiles.full(tiled, 0, each.value.dtype)) for each in plan.columns}
    of_columns = [store for store in plan.stores if plan.part in e.axes(store.offset)]
    with w.loop(rows, plan.part):
        for each in along_rows:
            value = e.masked(each.value, [column], 0, is_read_once=True)
            whole = Value(w.tiles.spread(value, tiled, each.value.dtype), tuple(tiled))
            e.define(results[each], w.bind("row_total", w.tiles.reduce("sum", whole, [column])))
        for each, total in lanes.items():
            w.update(total, w.op("add", total, e.masked(each.value, rows, 0, is_read_once=True)))
        for store in plan.stores:
            if store not in of_columns:
                e.store(store, [*rows, column] if column in e.axes(store.offset) else rows)
    for each, total in lanes.items():
        e.define(results[each], w.bind("column_total", w.tiles.reduce("sum", total, rows)))
    for store in of_columns:
        e.store(store, [column])
    tiles = f"{use('Tiles')}.whole_rows({', '.join(sizes.text(axis.size) for axis in tiled)})"
    return w.finish(plan, tiled, tiles, static.product([static.const(2), *w.tiles.shape(tiled)]))  # with the lanes
