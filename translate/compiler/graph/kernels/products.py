"""Kernels around a matrix product."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

from translate.compiler.graph.index import Axis, Index, Part
from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.compiler.graph.kernels.loops import lettered
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Writer
from translate.compiler.graph.plans import Factors, KernelCall, ProductPlan
from translate.compiler.graph.sizes import ONE, HostSizes, product
from translate.compiler.graph.terms import Term, reachable
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import AUTO, Choice, Context

# Rows of tiles, or heads of attention, whose blocks start together, and so share what they read in the cache.
GROUP_ROWS = Choice("group_rows", (1, 2, 4, 8, 16, 32), default=8)
# The largest tile along M, N and K.
PRODUCT_TILES = Choice(
    "product_tiles",
    (
        AUTO,
        "16x16x16",
        "32x32x32",
        "64x64x32",
        "64x128x32",
        "128x64x32",
        "128x128x32",
        "128x128x64",
        "128x256x64",
        "128x64x64",
        "256x64x64",
        "256x128x64",
    ),
    default=AUTO,
)
# Whether a block stays on its processor, and takes one tile after another.
PERSISTENT = Choice("persistent", (AUTO, False, True), default=AUTO)
_SEVERAL_WAVES = 2**23  # results
_FEW_STEPS = 1024  # along the inner axis
_LEAST_TILE = 16  # that the targets multiply


def operand(e: Evaluator, term: Term, axes: Sequence[Axis], summed: Sequence[Axis], dtype: str, word: str) -> Value:
    """Zero past the ends of the axes that are summed over."""
    value = e.masked(term, summed, 0.0 if dtype in dtypes.FLOATS else 0, dtype, word)
    return Value(e.w.tiles.spread(value, axes, dtype), tuple(axes))


def dot(w: Writer, plan: ProductPlan, a: Value, b: Value, total: Value) -> Value:
    a, b = (w.tiles.cast(each, "tfloat32", approximate=True) if plan.is_tf32 else each for each in (a, b))
    return Value(build.op("dot", (a.expr, b.expr, total.expr), total.expr.type), total.axes)


def precision(plan: ProductPlan) -> str:
    """The last arguments with which the host picks tiles."""
    dtype = max((each.dtype for each in plan.products), key=dtypes.bits)
    has_cores = plan.is_tf32 or dtype in (*dtypes.HALVES, "int8")
    itemsize = f"itemsize={dtypes.bits(dtype) // 8}"
    return itemsize if has_cores else f"{itemsize}, exact=True"


def tiles_up_to(limits: str, axes: Sequence[Axis], sizes: HostSizes) -> str:
    """Host code for the axes' tile sizes, from a choice's value such as `64x32`."""
    pairs = zip(axes, limits.split("x"), strict=True)
    return ", ".join(f"{use('Tiles')}.covering({sizes.text(axis.size)}, {most}, {_LEAST_TILE})" for axis, most in pairs)


def write(plan: ProductPlan, sizes: HostSizes, context: Context) -> KernelCall:
    m, k, n = plan.m, plan.products[0].width, plan.n
    terms = terms_of(plan, plan.roots())
    merger = Merger(indices_of(plan, terms))
    batch = merger.merge(plan.parallel)
    if plan.part:
        batch.append(plan.part)
    words = lettered(batch, "bcd") | lettered(plan.reduced, "rstu") | {m: "m", k: "k", n: "n"}
    if plan.part:
        words[plan.part] = "part"
    w = Writer(sizes, words, [m, k, n], context.at(plan.site))
    e = Evaluator(w, plan, terms, merger)
    for each in plan.products:
        e.declare(each.total, [*batch, m, n])
    moved = _moved_at_the_end(e, plan)
    is_heavy = len(moved) > 2 or len(plan.stores) > 1 or any(any(offset.parts()) for offset in moved)
    # The ending is then much of the time, so one block has to multiply while another is at it.
    is_brief = _is_long_and_plain(plan) and k.size.hint <= _FEW_STEPS
    persistent = context.choose(PERSISTENT, plan.site)
    would_pay = _is_long_and_plain(plan) and not is_heavy and not (is_brief and len(moved) > 1)
    is_persistent = persistent is True or (persistent == AUTO and would_pay)
    grid = [*batch, m, n]
    with w.resident(grid, 1 + is_brief) if is_persistent else nullcontext(w.block_number(grid)) as number:
        _place(w, Value(number), batch, m, n, context.choose(GROUP_ROWS, plan.site))
        _multiply(e, plan)
        for store in plan.stores:
            e.store(store, [m, n])
    held = static.product([static.const(len(plan.products) + is_heavy), *w.tiles.shape([m, n])])
    limits = context.choose(PRODUCT_TILES, plan.site)
    if limits != AUTO:
        return w.finish(plan, [m, n, k], tiles_up_to(limits, [m, n, k], sizes), held)
    given = [sizes.text(size) for size in (m.size, n.size, k.size, product(axis.size for axis in batch))]
    given.append(precision(plan))
    if _scatters(w, plan):
        given.append("scatters=True")
    elif len(plan.products) > 1:
        given.append(f"totals={len(plan.products)}")
    elif is_brief or (not is_persistent and (is_heavy or not _is_plain(plan))):
        given.append("shares_processor=True")
    return w.finish(plan, [m, n, k], f"{use('Tiles')}.product({', '.join(given)})", held)


def _multiply(e: Evaluator, plan: ProductPlan) -> None:
    w, m, k, n = e.w, plan.m, plan.products[0].width, plan.n
    totals = []
    for each in plan.products:
        word = f"{_word_for(each, plan.products)}_total" if plan.products[1:] else "total"
        totals.append(w.bind(word, w.tiles.full([m, n], 0.0 if each.dtype in dtypes.FLOATS else 0, each.total.dtype)))
    # Dividing a step's number by a constant costs next to nothing.
    has_fixed_taps = all(axis.size.literal for axis in plan.reduced)
    with w.loop([k, *plan.reduced] if has_fixed_taps else [*plan.reduced, k], plan.part):
        known: dict[tuple[Term, str], Value] = {}
        for each, total in zip(plan.products, totals, strict=True):
            for term, axes, side in ((each.left, [m, k], "left"), (each.right, [k, n], "right")):
                is_shared = all(term in (other.left, other.right) for other in plan.products)
                word = side if is_shared else f"{_word_for(each, plan.products)}_{side}"
                known[term, side] = known.get((term, side)) or operand(e, term, axes, [k], each.dtype, word)
            w.update(total, dot(w, plan, known[each.left, "left"], known[each.right, "right"], total))
    for each, total in zip(plan.products, totals, strict=True):
        e.define(each.total, total)


def _word_for(factors: Factors, products: Sequence[Factors]) -> str:
    """After the weight that it alone reads."""
    own = factors.right if all(each.left is factors.left for each in products) else factors.left
    loads = [term for term in reachable([own]) if term.op == "load"]
    return loads[0].data[0].name.removesuffix("_weight") if loads else "product"


def _is_plain(plan: ProductPlan) -> bool:
    """Whether its operands are boxes, which go to the product as they are."""
    return all(term.op == "load" and not any(term.data[1].parts()) for term in plan.operands())


def _is_long_and_plain(plan: ProductPlan) -> bool:
    """Whether each processor gets several of the largest tiles, and has room to fetch the next while it stores one."""
    sizes = [axis.size.hint for axis in (plan.m, plan.n)]
    count = product(axis.size for axis in plan.parallel).hint * math.prod(sizes)
    is_single = len(plan.products) == 1 and not (plan.part or plan.reduced) and plan.products[0].dtype in dtypes.HALVES
    return is_single and _is_plain(plan) and min(sizes) >= 256 and count >= _SEVERAL_WAVES


def _moved_at_the_end(e: Evaluator, plan: ProductPlan) -> list[Index]:
    """The offsets of the whole tiles that it loads and stores after its loop."""
    loads = [term.data[1] for term in terms_of(plan, []) if term.op == "load"]
    return [each for each in (*loads, *(store.offset for store in plan.stores)) if e.axes(each) >= {plan.m, plan.n}]


def _scatters(w: Writer, plan: ProductPlan) -> bool:
    """Whether each element of the result needs an address of its own, as where it is cropped to an image."""
    in_rows = [atom for store in plan.stores for atom, step in store.offset.terms if step == ONE]
    is_ragged = any(isinstance(atom, Part) and (atom.op != "mod" or atom.by.hint % 16) for atom in in_rows)
    stores = walk.find(tuple(w.scopes[0].block), ir.Store)
    is_gathered = any(isinstance(each.access, ir.Gather) for each in stores)
    return is_gathered and (is_ragged or any(store.inside for store in plan.stores))


def _place(w: Writer, number: Value, batch: list[Axis], m: Axis, n: Axis, group: int) -> None:
    """Blocks go down a few rows of tiles before they go along them."""
    rows = w.bind("m_tiles", w.count(m), w.scopes[0])
    columns = w.bind("n_tiles", w.count(n), w.scopes[0])
    if batch:
        count = w.bind("tiles", w.op("mul", rows, columns))
        w.place(w.op("floordiv", number, count).expr, batch)
        number = w.bind("tile", w.op("mod", number, count))
    for axis, step in zip((m, n), w.in_bands(number, rows, columns, group), strict=True):
        w.place(step.expr, [axis])
