"""Plans a kernel around a reduction or a scan."""

from collections.abc import Sequence

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node, Reduce
from translate.compiler.graph.index import ORIGIN, Axes, Index, flat, joined
from translate.compiler.graph.planning.drafts import FUSE, Draft, grown
from translate.compiler.graph.planning.memory import Memory
from translate.compiler.graph.planning.regions import Region
from translate.compiler.graph.plans import LoopPlan, Plan, Reduction, Store, TwoWayPlan
from translate.compiler.graph.sizes import ONE, Size, product
from translate.compiler.graph.terms import Terms
from translate.compiler.ir import dtypes

_SHORTEST_ROW, _LONGEST_ROW = 64, 8192  # that a block holds whole
_SHARES = 256  # of the rows, where columns are summed with them


def draft(memory: Memory, node: Reduce | graph.Scan, later: Sequence[Node], columns: list[Reduce], axes: Axes) -> Draft:
    """`columns` are sums that it may take in."""
    row, groups = axes.position(node.args[0].shape)
    over = node.axes if isinstance(node, Reduce) else (node.axis,)
    reduced = joined([groups[n] for n in over])
    parallel = [axis for axis in joined(groups) if axis not in reduced]
    share, part = axes.share(getattr(node, "parts", None))
    if isinstance(node, graph.Scan):
        start = row
    else:
        kept = tuple(ORIGIN if n in over else index for n, index in enumerate(row))
        start = (share, *kept) if node.parts else kept
    region = Region(node, {node: start}, row, reduced)
    terms = grown(memory, region, later)
    reductions = _reductions(region, terms, over)
    besides = {each: (row, terms.to_convert(each, row)) for each in _results_read(memory, node)}
    sums: list[Reduction] = []
    if columns and len(reduced) == 1 and all(each.kind == "sum" and "float" in each.value.dtype for each in reductions):
        share, part = axes.share(_shared_out(memory, columns))
        for each in columns:
            sums.append(Reduction("sum", terms.at(memory.g.reshape(each.args[0], node.args[0].shape), row), ORIGIN))
            at = (share, *[ORIGIN] * (len(each.shape) - 2), Index.of(reduced[0]))
            besides[each] = at, terms.result(each, (sums[-1], "value"))
            terms.nodes[each] = None

    def finish(stores: list[Store]) -> Plan:
        fields = stores, parallel, list(terms.nodes), part, reduced, reductions
        if sums:
            return TwoWayPlan(*fields, columns=sums, site=node.origin.site)
        return LoopPlan(*fields, isinstance(node, Reduce) and node.is_serial, site=node.origin.site)

    return Draft(region, terms, finish, besides)


def _reductions(region: Region, terms: Terms, over: tuple[int, ...]) -> list[Reduction]:
    """The loops that the region's reductions and scans need. Their results are entered in `terms`."""
    reductions: dict[tuple[str, Node], Reduction] = {}
    for node in region.placed:
        if isinstance(node, Reduce):
            kind, along, which = node.kind, node.axes, node.which
        elif isinstance(node, graph.Scan):
            kind = f"cum{node.kind}"
            along = over
            which = "value"
        else:
            continue
        (arg,) = node.args
        at = region.placed.get(arg, region.row)
        place = ORIGIN
        if kind in ("argmax", "argmin"):
            place = flat([at[axis] for axis in along], tuple(arg.shape[axis] for axis in along))
        shared = reductions.setdefault((kind, arg), Reduction(kind, terms.at(arg, at), place))
        terms.result(node, (shared, which))
    return list(reductions.values())


def _results_read(memory: Memory, node: Node) -> list[Node]:
    """The results that the reduction works out on its way, as a norm does the sum before it."""
    if not isinstance(node, Reduce) or node.is_serial or node.parts or not memory.choose(FUSE, node):
        return []
    read = graph.ancestors(node.args, lambda each: each in memory.stored or not isinstance(each, graph.Map))
    results = (each for each in read if isinstance(each, graph.Map) and each in memory.results)
    return [each for each in results if each not in memory.stored]


def go_together(memory: Memory, rows: Node, columns: Node) -> bool:
    """Whether they sum a matrix along its rows and its columns, as the gradients of a norm do."""
    if not (isinstance(rows, Reduce) and isinstance(columns, Reduce) and rows.kind == columns.kind == "sum"):
        return False
    (first,), (second,) = rows.args, columns.args
    if first.dtype not in dtypes.FLOATS or second.dtype not in dtypes.FLOATS:
        return False
    is_by_rows = rows.axes == (len(first.shape) - 1,) and not (rows.parts or rows.is_serial)
    is_by_columns = columns.parts and product(columns.shape[1:]) == second.shape[-1] == columns.shape[-1]
    if not (is_by_rows and is_by_columns and _SHORTEST_ROW <= first.shape[-1].hint <= _LONGEST_ROW):
        return False
    if (product(first.shape), first.shape[-1]) != (product(second.shape), second.shape[-1]):
        return False
    sources = [set(memory.unstored([each])) for each in (first, second)]
    if rows in sources[1] or columns in sources[0] or not memory.choose(FUSE, rows):
        return False
    shared = _loaded(memory, first) & _loaded(memory, second)
    return any(product(each.shape) == product(first.shape) for each in shared)


def _loaded(memory: Memory, node: Node) -> set[Node]:
    """What is or will be in memory, of all that the node is worked out from."""

    def is_loaded(each: Node) -> bool:
        return each in memory.stored or isinstance(each, graph.Anchor)

    return set(filter(is_loaded, graph.ancestors([node], is_loaded)))


def _shared_out(memory: Memory, columns: list[Reduce]) -> Size:
    """Gives these sums a part for each block, and returns how many that is. Any number of parts has the same total."""
    g = memory.g
    *rows, length = columns[0].args[0].shape
    g.sizes.at_most(length, Size.of(_LONGEST_ROW))
    parts = g.parts(str(1024 // _SHARES), f"{product(rows).operand} // 8", _SHARES)
    for each in columns:
        each.parts = parts
        each.shape = (parts, *[ONE] * (len(each.shape) - 2), length)
    return parts
