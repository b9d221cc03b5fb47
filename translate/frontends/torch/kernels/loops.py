"""Kernels with no matrix product. A block takes some rows, and passes along them once for each round of reductions."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from translate.frontends.torch.index import Axis
from translate.frontends.torch.kernels import tiling
from translate.frontends.torch.kernels.arrays import Merger
from translate.frontends.torch.kernels.evaluation import Evaluator, indices_of, terms_of
from translate.frontends.torch.kernels.passes import STEPS
from translate.frontends.torch.kernels.values import Value
from translate.frontends.torch.kernels.writer import Writer
from translate.frontends.torch.plans import Launch, LoopPlan, Pass
from translate.frontends.torch.sizes import Sizes
from translate.frontends.torch.terms import Term, reachable

_ELEMENTS, _ROW_ELEMENTS, _WINDOW_ELEMENTS = 2048, 4096, 1024  # that a block holds


def lettered(axes: Sequence[Axis], letters: str) -> dict[Axis, str]:
    return {axis: letters[n] if len(axes) <= len(letters) else f"{letters[0]}{n}" for n, axis in enumerate(axes)}


def _rounds(plan: LoopPlan) -> list[list[Pass]]:
    """The passes that the stores need, each after those that it needs itself."""
    levels: dict[Pass, int] = {}

    def level(terms: list[Term]) -> int:
        for own in (term.data[0] for term in terms if term.op == "result"):
            levels[own] = levels[own] if own in levels else level(reachable([own.value]))
        return max((levels[term.data[0]] + 1 for term in terms if term.op == "result"), default=0)

    return [[own for own in plan.passes if levels.get(own) == n] for n in range(level(terms_of(plan, [])))]


def write(plan: LoopPlan, sizes: Sizes) -> Launch:
    rounds = _rounds(plan)
    passes = [own for each in rounds for own in each]
    terms, is_scan = terms_of(plan, [own.value for own in passes]), any("cum" in own.kind for own in passes)
    merger = Merger([*indices_of(plan, terms), *(own.place for own in passes)])
    parallel, reduced = merger.merge(plan.parallel), plan.reduced if plan.is_serial else merger.merge(plan.reduced)
    accesses = [
        *(term.data for term in terms if term.op == "load"),
        *((store.buffer, store.offset) for store in plan.stores),
    ]
    budget = _WINDOW_ELEMENTS if plan.is_serial else _ROW_ELEMENTS if reduced else _ELEMENTS
    may_tile = [] if plan.is_serial else reduced[-1:] if is_scan else reduced
    chosen = tiling.choose(parallel, may_tile, tiling.contiguous_axes(accesses, merger), budget, bool(plan.part))
    words = lettered(parallel, "ijkl") | lettered(reduced, "rst") | ({plan.part: "part"} if plan.part else {})
    w = Writer(sizes, words, sorted(chosen, key=lambda axis: axis.key))
    e, grid = Evaluator(w, plan, terms, merger), [*parallel, *filter(None, [plan.part])]
    results = [term for term in terms if term.op == "result"]
    for term in results:
        e.declare(term, [*grid, *reduced * is_scan])
    w.unravel(w.block_number(grid), grid)

    @contextmanager
    def along_rows() -> Iterator[None]:
        with ExitStack() as loops:
            for axes in [[axis] for axis in reduced] if plan.is_serial else [reduced]:
                loops.enter_context(w.loop(axes, plan.part))
            yield

    def conclude(own: Pass, found: dict[str, Value] | None) -> None:
        for term in (term for term in results if found and term.data[0] is own):
            e.define(term, (found or {})[term.data[1]])

    whole = [store for store in plan.stores if e.axes(store.offset) & set(reduced)]
    for group in rounds:
        steps = {own: STEPS[own.kind](e, own, w.tiles.ordered(parallel), reduced) for own in group}
        for each in steps.values():
            next(each)
        with along_rows():
            for own, each in steps.items():
                conclude(own, next(each))
            for store in whole * is_scan:
                e.store(store, [*parallel, *reduced])
        for own, each in steps.items():
            conclude(own, next(each, None))
    for store in (store for store in plan.stores if store not in whole):
        e.store(store, parallel)
    if whole and not is_scan:
        with along_rows():
            for store in whole:
                e.store(store, [*parallel, *reduced])
    return w.finish(plan, list(chosen), tiling.host_choice(chosen, budget, sizes))
