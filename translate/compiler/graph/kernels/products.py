"""Kernels around a matrix product."""

from collections.abc import Sequence

from translate.compiler.graph.index import Axis
from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.compiler.graph.kernels.loops import lettered
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Writer
from translate.compiler.graph.plans import KernelCall, ProductPlan
from translate.compiler.graph.sizes import HostSizes, product
from translate.compiler.graph.terms import Term
from translate.compiler.ir import build, dtypes, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import AUTO, Choice, Context

# Rows of tiles whose blocks start together, and so share what they read in the cache.
GROUP_ROWS = Choice("group_rows", (1, 2, 4, 8, 16), default=8)
# The largest tile along M, N and K.
PRODUCT_TILES = Choice(
    "product_tiles",
    (AUTO, "16x16x16", "32x32x32", "64x64x32", "64x128x32", "128x64x32", "128x128x32", "128x128x64", "128x256x64"),
    default=AUTO,
)
_LEAST_TILE = 16  # that the targets multiply


def operand(e: Evaluator, term: Term, axes: Sequence[Axis], inner: Axis, dtype: str, word: str) -> Value:
    """Zero past the end of the axis that is summed over."""
    value = e.masked(term, [inner], 0.0 if dtype in dtypes.FLOATS else 0, dtype, word)
    return Value(e.w.tiles.spread(value, axes, dtype), tuple(axes))


def dot(w: Writer, plan: ProductPlan, a: Value, b: Value, total: Value) -> Value:
    a, b = (w.tiles.cast(each, "tfloat32", approximate=True) if plan.is_tf32 else each for each in (a, b))
    return Value(build.op("dot", (a.expr, b.expr, total.expr), total.expr.type), total.axes)


def precision(plan: ProductPlan) -> str:
    """The last arguments with which the host picks tiles."""
    has_cores = plan.is_tf32 or plan.dtype in (*dtypes.HALVES, "int8")
    itemsize = f"itemsize={dtypes.bits(plan.dtype) // 8}"
    return itemsize if has_cores else f"{itemsize}, exact=True"


def tiles_up_to(limits: str, axes: Sequence[Axis], sizes: HostSizes) -> str:
    """Host code for the axes' tile sizes, from a choice's value such as `64x32`."""
    pairs = zip(axes, limits.split("x"), strict=True)
    return ", ".join(f"{use('Tiles')}.covering({sizes.text(axis.size)}, {most}, {_LEAST_TILE})" for axis, most in pairs)


def write(plan: ProductPlan, sizes: HostSizes, context: Context) -> KernelCall:
    m, k, n = plan.m, plan.k, plan.n
    terms = terms_of(plan, [plan.a, plan.b])
    merger = Merger(indices_of(plan, terms))
    batch = merger.merge(plan.parallel)
    if plan.part:
        batch.append(plan.part)
    words = lettered(batch, "bcd") | lettered(plan.reduced, "rstu") | {m: "m", k: "k", n: "n"}
    if plan.part:
        words[plan.part] = "part"
    w = Writer(sizes, words, [m, k, n])
    e = Evaluator(w, plan, terms, merger)
    e.declare(plan.total, [*batch, m, n])
    _place(w, batch, m, n, context.choose(GROUP_ROWS, plan.site))
    total = w.bind("total", w.tiles.full([m, n], 0.0 if plan.dtype in dtypes.FLOATS else 0, plan.total.dtype))
    with w.loop([*plan.reduced, k], plan.part):
        left = operand(e, plan.a, [m, k], k, plan.dtype, "left")
        right = operand(e, plan.b, [k, n], k, plan.dtype, "right")
        w.update(total, dot(w, plan, left, right, total))
    e.define(plan.total, total)
    for store in plan.stores:
        e.store(store, [m, n])
    limits = context.choose(PRODUCT_TILES, plan.site)
    if limits != AUTO:
        return w.finish(plan, [m, n, k], tiles_up_to(limits, [m, n, k], sizes))
    batch_size = product(axis.size for axis in batch)
    given = [sizes.text(size) for size in (m.size, n.size, k.size, batch_size)]
    given.append(precision(plan))
    if _scatters(w):
        given.append("scatters=True")
    return w.finish(plan, [m, n, k], f"{use('Tiles')}.product({', '.join(given)})")


def _scatters(w: Writer) -> bool:
    """Whether the result is stored by indices, as a convolution's is. Each element then needs an address of its own."""
    return any(isinstance(store.access, ir.Gather) for store in walk.find(tuple(w.scopes[0].block), ir.Store))


def _place(w: Writer, batch: list[Axis], m: Axis, n: Axis, group: int) -> None:
    """Blocks go down a few rows of tiles before they go along them."""
    number = Value(w.block_number([*batch, m, n]))
    rows = w.bind("m_tiles", w.count(m))
    columns = w.bind("n_tiles", w.count(n))
    if batch:
        count = w.bind("tiles", w.op("mul", rows, columns))
        w.unravel(w.op("floordiv", number, count).expr, batch)
        number = w.bind("tile", w.op("mod", number, count))
    band = w.bind("band", w.op("mul", group, columns))
    first = w.bind("first", w.op("mul", w.op("floordiv", number, band), group))
    height = w.bind("height", w.op("max", w.op("min", w.op("sub", rows, first), group), 1))
    w.unravel(w.op("add", first, w.op("mod", w.op("mod", number, band), height)).expr, [m])
    w.unravel(w.op("floordiv", w.op("mod", number, band), height).expr, [n])
