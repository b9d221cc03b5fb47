"""Kernels with no matrix product. A block takes some rows, and passes along them once for each round of reductions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from translate.compiler.graph.index import Axis, Index
from translate.compiler.graph.kernels import tiling
from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.compiler.graph.kernels.reductions import STEPS
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Writer
from translate.compiler.graph.plans import KernelCall, LoopPlan, Reduction, Store
from translate.compiler.graph.sizes import HostSizes, product
from translate.compiler.graph.terms import Buffer, Term, reachable
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Choice, Context

# How many elements a block holds: in an elementwise kernel, in one that reduces rows, and in one that reduces windows.
_BUDGETS = (256, 512, 1024, 2048, 4096, 8192)
ELEMENTS = Choice("elements", _BUDGETS, default=2048)
ROW_ELEMENTS = Choice("row_elements", _BUDGETS, default=4096)
WINDOW_ELEMENTS = Choice("window_elements", _BUDGETS, default=1024)
PATCH_ELEMENTS = Choice("patch_elements", _BUDGETS, default=4096)  # the same, with the channels last

_UNCACHED_ELEMENTS = 2**22  # an array this large is gone from the cache by the time that it is read again


def lettered(axes: Sequence[Axis], letters: str) -> dict[Axis, str]:
    if len(axes) <= len(letters):
        return dict(zip(axes, letters, strict=False))
    return {axis: f"{letters[0]}{number}" for number, axis in enumerate(axes)}


def rounds_of(plan: LoopPlan) -> list[list[Reduction]]:
    """The reductions that the stores need, each after those that it needs itself."""
    levels: dict[Reduction, int] = {}

    def level(terms: list[Term]) -> int:
        for reduction in (term.data[0] for term in terms if term.op == "result"):
            if reduction not in levels:
                levels[reduction] = level(reachable([reduction.value]))
        return max((levels[term.data[0]] + 1 for term in terms if term.op == "result"), default=0)

    rounds: list[list[Reduction]] = [[] for _ in range(level(terms_of(plan, [])))]
    for reduction in plan.reductions:
        if reduction in levels:
            rounds[levels[reduction]].append(reduction)
    return rounds


def write(plan: LoopPlan, sizes: HostSizes, context: Context) -> KernelCall:
    rounds = rounds_of(plan)
    reductions = [reduction for each in rounds for reduction in each]
    terms = terms_of(plan, [reduction.value for reduction in reductions])
    is_scan = any("cum" in reduction.kind for reduction in reductions)
    merger = Merger([*indices_of(plan, terms), *(reduction.place for reduction in reductions)])
    parallel = merger.merge(plan.parallel)
    reduced = plan.reduced if plan.is_serial else merger.merge(plan.reduced)
    loads = [term.data for term in terms if term.op == "load"]
    stores = [(store.buffer, store.offset) for store in plan.stores]
    contiguous = tiling.contiguous_axes(loads + stores, merger)
    may_tile = [] if plan.is_serial else reduced[-1:] if is_scan else reduced
    # Windows that slide across an image with its channels last share their pixels only if a tile has many.
    is_across = plan.is_serial and len(contiguous) == 1 and contiguous[0] in parallel
    if plan.is_serial:
        budget = context.choose(PATCH_ELEMENTS if is_across else WINDOW_ELEMENTS, plan.site)
    else:
        budget = context.choose(ROW_ELEMENTS if reduced else ELEMENTS, plan.site)
    chosen = tiling.choose(plan, parallel, may_tile, contiguous, budget, context, is_across)
    rows = product(axis.size for axis in parallel).hint
    row_values = sum(product(buffer.shape).hint <= rows for buffer, _ in loads)
    chosen = tiling.with_fewer_rows(chosen, may_tile, row_values)

    words = lettered(parallel, "ijkl") | lettered(reduced, "rst")
    if plan.part:
        words[plan.part] = "part"
    w = Writer(sizes, words, sorted(chosen, key=lambda axis: axis.key), context.at(plan.site))
    e = Evaluator(w, plan, terms, merger)
    grid = _in_block_order(e, parallel, loads)
    if plan.part:
        grid.append(plan.part)
    results = [term for term in terms if term.op == "result"]
    for term in results:
        e.declare(term, [*grid, *reduced] if is_scan else grid)
    w.place(w.block_number(grid), grid)
    _Body(e, plan, parallel, reduced, results, is_scan, _steps_along_rows(w, plan, reduced, budget)).write(rounds)
    return w.finish(plan, list(chosen), tiling.host_choice(chosen, budget, sizes))


def _steps_along_rows(w: Writer, plan: LoopPlan, reduced: Sequence[Axis], room: int) -> ir.Expr | None:
    """A compiler that knows of a single step drops the loops, and keeps the row in registers from one to the next."""
    is_tiled = reduced and all(axis in w.tiles for axis in reduced)
    if not is_tiled or plan.part or math.prod(2 ** (axis.size.hint - 1).bit_length() for axis in reduced) > room:
        return None
    tests = " and ".join(f"{w.sizes.text(axis.size)} <= {w.tiles.sizes[axis].id}" for axis in reduced)
    steps = build.as_tile(w.steps(reduced))
    return w.bind(
        "steps", ir.Op("select", (w.flag("IS_ONE_TILE", f"bool({tests})"), static.ONE, steps), steps.type)
    ).expr


def _in_block_order(e: Evaluator, parallel: list[Axis], loads: list[tuple[Buffer, Index]]) -> list[Axis]:
    """The last changes fastest. Blocks that read the same part of an array too large for the cache run together."""
    large = [e.axes(offset) for buffer, offset in loads if product(buffer.shape).hint >= _UNCACHED_ELEMENTS]
    return sorted(parallel, key=lambda axis: any(axis not in axes for axes in large))


@dataclass
class _Body:
    """What a block does once it knows its place."""

    e: Evaluator
    plan: LoopPlan
    parallel: list[Axis]
    reduced: list[Axis]
    results: list[Term]
    is_scan: bool
    steps: ir.Expr | None

    def write(self, rounds: list[list[Reduction]]) -> None:
        whole_rows = [store for store in self.plan.stores if self.e.axes(store.offset) & set(self.reduced)]
        for reductions in rounds:
            self._round(reductions, whole_rows if self.is_scan else [])
        for store in self.plan.stores:
            if store not in whole_rows:
                self.e.store(store, self.parallel)
        if whole_rows and not self.is_scan:
            with self._along_rows():
                self._store_step(whole_rows)

    def _round(self, reductions: list[Reduction], stores: list[Store]) -> None:
        """One loop along the rows, which takes a step of each reduction and then makes these stores."""
        rows = self.e.w.tiles.ordered(self.parallel)
        steps = {reduction: STEPS[reduction.kind](self.e, reduction, rows, self.reduced) for reduction in reductions}
        for step in steps.values():
            next(step)
        with self._along_rows():
            for reduction, step in steps.items():
                self._define(reduction, next(step))
            self._store_step(stores)
        for reduction, step in steps.items():
            self._define(reduction, next(step, None))

    def _store_step(self, stores: list[Store]) -> None:
        for store in stores:
            self.e.store(store, [*self.parallel, *self.reduced])

    def _define(self, reduction: Reduction, values: dict[str, Value] | None) -> None:
        for term in self.results:
            if values and term.data[0] is reduction:
                self.e.define(term, values[term.data[1]])

    @contextmanager
    def _along_rows(self) -> Iterator[None]:
        nest = [[axis] for axis in self.reduced] if self.plan.is_serial else [self.reduced]
        with ExitStack() as loops:
            for axes in nest:
                loops.enter_context(self.e.w.loop(axes, self.plan.part, stop=self.steps))
            yield
