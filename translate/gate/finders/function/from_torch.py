"""The cases for our own translation of a torch function."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from translate.core.assumptions import ALIGNED, CONTIGUOUS
from translate.core.facts import KernelFacts, StateShapes
from translate.core.failure import Failure
from translate.gate import in_worker, policy
from translate.gate.case import Case, HostCall, RunSettings, Sizing, has_room_for_huge_strides
from translate.gate.compare import Expectation
from translate.gate.comparison import Difference
from translate.gate.finders.function.finder import MOST_CALLS, FunctionFinder, load
from translate.gate.finders.function.narrowing import NarrowSizes, has_own_widths
from translate.gate.finders.function.records import ANY_INTEGERS, FILLS_BY_ROLE, LAYER_OUTPUT, SMALL_WEIGHTS
from translate.gate.finders.function.reference import Reference
from translate.gate.finders.function.small_sizes import SmallSizes, elements
from translate.gate.job import Job
from translate.gate.observation import CallLog, Observation, Trial
from translate.gate.pool import WorkerPool
from translate.gate.values import FLUSHABLE
from translate.workers import remote

_AS_GIVEN = 2**18  # the most elements that an example may have to be simulated as it is
_AS_GIVEN_LIVE = 2**23  # and one whose module has weights of its own
_AT_ALL = 2**26  # and that a shrunken call may have
_NARROW_ENOUGH = 2**22  # with the outputs of its layers
_PROBES = ("zeros", "nan", "large negative", "huge", "tiny", "infinite", "peaked", "subnormal")
_PROBE_STEPS = 100_000  # of the simulator, for all probes together
_FEWEST_PROBES = 2
_MOST_NUMBERS = 6
_SHORT_STEPS = 20_000  # a model whose cheapest case takes more gets no extreme sizes
_LONG_ENOUGH = 2**20  # elements of a call with many rows
_BREAKING_LAYOUTS = {CONTIGUOUS: "interleaved", ALIGNED: "misaligned"}
_GROWTHS = (1, 2, 64, 1024)  # of a size, to break a condition
_NEEDS_CONTIGUOUS = "every input has to be contiguous"  # how the output says so
_NEEDS_ORDER = "has to lie in memory with its axes in the order"
_PackedCall = functools.partial(HostCall, layout="packed")


@dataclass
class _Variant:
    """What the search has found out about one of the translation's variants."""

    examples: list[Sizing]  # the largest first
    sizes: SmallSizes
    smallest: Sizing  # in that search's own numbers
    ragged: Sizing
    logs: list[CallLog] = field(default_factory=list)
    loose_on: frozenset[str] = frozenset()
    takes_strides: bool = True
    shown_by: str = ""  # the first random values that were evidence for every result

    @property
    def steps(self) -> int:
        """Of the simulator, on the cheapest case so far."""
        return min((sum(each.steps for each in log.launches) for log in self.logs), default=0)


class FromTorchFinder(FunctionFinder):
    policy = policy.FROM_TORCH
    _now: _Variant  # the one that the latest case is for

    def __init__(
        self, pool: WorkerPool, job: Job, reference: Reference, on_gpu: bool = True, builds_ahead: bool = False
    ) -> None:
        """If it `builds_ahead`, one more worker makes the machine code while the cases are simulated."""
        builder = load(pool, job, reference, is_source=False, on_gpu=False) if builds_ahead else None
        super().__init__(pool, job, reference, on_gpu)
        self._variants: list[_Variant] = []
        self._groups = _by_variant(self.facts, reference)
        cases = [reference.without_values(examples[0]) for examples, _ in self._groups]
        with job.explaining():
            side = cast("in_worker.TranslationSide", builder.result()) if builder else None
            self._built = remote.later(side.build_all, cases) if side else None

    def build(self, case: Case) -> CallLog:
        """Every variant, each for its own largest example."""
        target = cast("in_worker.TranslationSide", self.sides.target)
        cases = [self.reference.without_values(examples[0]) for examples, _ in self._groups]
        return self._built.result() if self._built else target.build_all(cases)

    def other_real_sizes(self) -> list[Case]:
        return self.reference.at_other_sizes(self.timed_fill)

    def trials(self) -> Iterator[Trial]:
        for examples, state in self._groups:
            self.coverage.forget_results()
            for call, settings in self._calls(examples, state):
                self.job.progress("validate", f"{self.facts.name}, {call.fill} values")
                answer = self.reference.answer(self._as_laid_out(call))
                if isinstance(answer, Failure):
                    raise answer
                yield answer.with_settings(**vars(settings))
            if self.coverage.unshown_results() or not self.coverage.shown:
                return

    def _is_live(self, example: Sizing) -> bool:
        return any(each.is_live and example.call in each.calls for each in self.facts.variants)

    def _as_laid_out(self, call: HostCall) -> HostCall:
        """Some variants get the example's layout in place of the packed one."""
        has_own_layouts = any(each.has_own_layouts and call.sizing.call in each.calls for each in self.facts.variants)
        return replace(call, layout="given") if has_own_layouts and call.layout == "packed" else call

    def trial(self, call: HostCall, settings: RunSettings) -> Trial | None:
        return super().trial(self._as_laid_out(call), settings)

    def _calls(self, examples: list[Sizing], state: StateShapes | None) -> Iterator[tuple[HostCall, RunSettings]]:
        reference, usual = self.reference, RunSettings()
        sizes, smallest = self._search_for_sizes(examples[0], state)
        ragged = sizes.for_calling(smallest)
        self._now = _Variant(examples, sizes, smallest, ragged)
        self._variants.append(self._now)
        for given in sorted(examples, key=lambda each: each.call)[:MOST_CALLS]:
            if reference.size(given) <= (_AS_GIVEN_LIVE if self._is_live(given) else _AS_GIVEN):
                yield _PackedCall(given, "given"), usual
        if (count := reference.size(ragged)) > _AT_ALL:
            message = f"the check of `{self.facts.name}` is inconclusive: it cannot be shrunk below {count} elements"
            raise self.comparison.refusal("G203", message, 0, "Give a smaller --example.")
        yield from self._on_each_path(sizes, smallest)
        if len(reference.matrices(ragged)) > 1:  # the rounding of a large product would hide what is done with it
            yield _PackedCall(ragged, SMALL_WEIGHTS), RunSettings(falls_back=True)
        for fill in ("wide", "small", "uniform", "large positive"):
            if self.coverage.unshown_results():
                yield _PackedCall(ragged, fill), usual
        # A path is not covered if the source is ill-conditioned or NaN on the values that it got.
        for fill in dict.fromkeys((self._now.shown_by, "wide", "small")) if self._now.shown_by else ():
            for call, settings in self._on_each_path(sizes, smallest) if self.coverage.target_gaps() else ():
                if self.coverage.target_gaps() and call.fill != fill:
                    yield replace(call, fill=fill), settings
        for call, settings in self._on_each_path(sizes, smallest) if self.coverage.unshown_results() else ():
            if not self.coverage.is_complete():
                yield replace(call, keeps_casts=True), settings

    def _on_each_path(self, sizes: SmallSizes, smallest: Sizing) -> Iterator[tuple[HostCall, RunSettings]]:
        """Calls that together take the ways in which the translation can launch its kernels."""
        ragged = self._now.ragged
        yield HostCall(ragged, "normal", "strided"), RunSettings(falls_back=True)
        if not self._now.takes_strides:
            yield _PackedCall(ragged, "normal"), RunSettings(falls_back=True)
        yield _PackedCall(sizes.for_calling(sizes.shrunk(is_aligned=True)), "uniform"), RunSettings()
        # A launcher may build a kernel for open sizes once it has met two.
        layout = "strided" if self._now.takes_strides and self._now.steps <= _SHORT_STEPS else "packed"
        yield (
            HostCall(sizes.for_calling(sizes.separated(smallest)), "normal", layout),
            RunSettings(has_small_tiles=True),
        )

    def probes(self) -> Iterator[Trial]:
        for variant in self._variants:
            self._now = variant
            yield from self._probes()

    def _probes(self) -> Iterator[Trial]:
        """At sizes whose kernels are compiled. A long model gets the first few, and a short one other sizes too."""
        steps = self._now.steps
        for fill in self._probe_fills()[: max(_PROBE_STEPS // max(steps, 1), _FEWEST_PROBES)]:
            call = HostCall(self._now.ragged, fill, self._layout_for(fill))
            if trial := self.probe(call, RunSettings(falls_back=True)):
                yield trial
        yield from self._with_other_numbers()
        for sizing, layout in self._extreme_sizes() if steps <= _SHORT_STEPS else ():
            call = HostCall(sizing, "normal", layout if self._now.takes_strides else "packed")
            if trial := self.probe(call, RunSettings()):
                yield trial

    def _with_other_numbers(self) -> Iterator[Trial]:
        """Those that the kernels take at run time. `excuses` passes over one that turns out to be fixed."""
        variant = self._now
        has_numbers = any(each.takes_numbers and variant.ragged.call in each.calls for each in self.facts.variants)
        others = self.reference.other_scalars(variant.ragged) if has_numbers else {}
        changes = [(name, values[0]) for name, values in others.items() if type(values[0]) is not bool]
        for change in changes[: max(_PROBE_STEPS // max(variant.steps, 1) // 4, 1)][:_MOST_NUMBERS]:
            call = _PackedCall(variant.ragged, variant.shown_by or "normal", scalars=(change,))
            if change[0] not in self.job.assumptions.names() and (
                trial := self.probe(call, RunSettings(falls_back=True))
            ):
                yield trial

    def breaches(self) -> Iterator[tuple[str, Case]]:
        assumed, ragged = self.job.assumptions, self._now.ragged
        if not (assumed.layouts or assumed.conditions):
            return
        usual = self.reference.usual(ragged).case
        is_scalar = all(math.prod(each.shape) == 1 for each in usual.arrays().values())
        for word in () if is_scalar else assumed.layouts:
            yield word, replace(usual, call=HostCall(ragged, layout=_BREAKING_LAYOUTS[word]))
        wanting = set(assumed.conditions)
        for positions, growth in itertools.product(ragged.groups(), _GROWTHS if wanting else ()):
            sizing = ragged.resized(positions, ragged.numbers[positions[0]] + growth)
            for text in wanting.intersection(self.reference.conditions_broken_by(sizing)):
                if trial := self.reference.trial(_PackedCall(sizing), is_whole=False):
                    wanting.remove(text)
                    yield text, trial.case

    def _extreme_sizes(self) -> Iterator[tuple[Sizing, str]]:
        """Each with a layout that the host code passes on as it is."""
        if longer := self._with_many_rows():
            yield longer, "misaligned"
        if (collapsed := self._now.sizes.collapsed(self._now.smallest)) != self._now.smallest:
            yield self._now.sizes.for_calling(collapsed), "sliced"

    def _probe_fills(self) -> list[str]:
        fills = [ANY_INTEGERS] if self.reference.has_integer_data(self._now.ragged) else []
        fills += [fill for fill in _PROBES if fill not in self._now.loose_on]
        if self.job.backward:
            fills = [fill for fill in fills if fill != "infinite"]
        # A product of two subnormals is zero, whether or not an earlier kernel flushed them.
        has_earlier_kernels = all(len(log.launches) > 1 for log in self._now.logs)
        if has_earlier_kernels and sum(dtype in FLUSHABLE for dtype in self.reference.matrices(self._now.ragged)) > 1:
            fills += [fill for fill in FILLS_BY_ROLE if fill != SMALL_WEIGHTS]
        return fills

    def _layout_for(self, fill: str) -> str:
        """Two probes also go through the kernel that packs strided inputs."""
        if self._now.takes_strides and fill == "zeros" and has_room_for_huge_strides():
            return "far apart"
        return "interleaved" if self._now.takes_strides and fill == "subnormal" else "packed"

    def _with_many_rows(self) -> Sizing | None:
        """The smallest call in which the product or attention that comes nearest to it has many tiles of rows."""
        target, sizes = cast("in_worker.TranslationSide", self.sides.target), self._now.sizes
        shortfalls = target.shortfalls(self._now.ragged)
        if not (nearest := min((each for each in shortfalls if each > 1), default=0)):
            return None
        position = shortfalls.index(nearest)
        options = map(sizes.for_calling, sizes.lengthened(self._now.smallest, math.ceil(nearest) | 1))
        for longer in sorted(options, key=self.reference.size):
            is_affordable = self.reference.size(longer) <= _LONG_ENOUGH
            if is_affordable and any(each <= 1 for each in target.shortfalls(longer)[position : position + 1]):
                return longer
        return None

    def _search_for_sizes(self, largest: Sizing, state: StateShapes | None) -> tuple[SmallSizes, Sizing]:
        """With the smallest ragged sizes that it found."""
        reference = self.reference
        arguments = largest.call, reference.numbers[largest.call], reference.shapes, self.takes
        found: list[tuple[SmallSizes, Sizing]] = []
        has_integers = any(place.tensor < 0 for _, place in reference.numbers[largest.call])  # of a constructor
        may_narrow = state and state.formulas and (has_own_widths(state, largest) or not has_integers)
        if state and may_narrow and reference.size(largest) > _AS_GIVEN:
            for divisor in (1, 2):
                narrow = NarrowSizes(*arguments, state, divisor)
                found.append((narrow, narrow.shrunk(is_aligned=False)))
                if 0 < self._size(*found[-1]) <= _NARROW_ENOUGH:
                    return found[-1]
        sizes = SmallSizes(*arguments)
        found.append((sizes, sizes.shrunk(is_aligned=False)))
        return min(found, key=lambda each: self._size(each[0], each[1], with_layers=False) or math.inf)

    def _size(self, sizes: SmallSizes, sizing: Sizing, with_layers: bool = True) -> int:
        """0 if the source rejects it. Only a narrowed model's shapes have the outputs of its layers."""
        shapes = self.reference.shapes(sizes.for_calling(sizing)) or {}
        return elements({name: each for name, each in shapes.items() if with_layers or LAYER_OUTPUT not in name})

    def excuses(self, trial: Trial, problem: Difference | Failure) -> bool:
        """The translation need not serve another number, nor strided inputs if the source's result depends on that."""
        assert trial.case.call
        if not self._variants:
            return False
        if trial.case.call.scalars and isinstance(problem, Failure) and problem.raised == "Unsupported":
            return True
        is_guarded = isinstance(problem, Failure) and _NEEDS_CONTIGUOUS in problem.message
        if isinstance(problem, Failure) and _NEEDS_ORDER in problem.message and trial.case.call.layout != "given":
            self._now.takes_strides = False
            return True
        if is_guarded and trial.case.call.has_gaps:
            self._now.takes_strides = False
            return True
        return False

    def note(self, expectation: Expectation, found: Observation) -> None:
        """Full sizes get the first random values that were evidence for every result."""
        super().note(expectation, found)
        if not self._variants:  # a reproducer's case
            return
        self._now.logs.append(found.log)
        self._now.loose_on |= expectation.trial.reference.log.loose_on
        if expectation.trial.case.is_probe:
            return
        call, shown = expectation.trial.case.call, self.policy.evidence(expectation)
        assert call
        shows_all = shown.keys() >= {*self.coverage.shown, *self.coverage.unshown_results()}
        if shows_all and call.fill != "given" and not self._now.shown_by:
            self.timed_fill = self._now.shown_by = call.fill

    def advice(self) -> str:
        return "No fill of these arguments shows it. If other arguments would, add them as one more --example."

    def conclude(self) -> None:
        verdict = self.pool.verdict
        verdict.host_code_run = True
        verdict.notes = [f"{self._results_word()} compared with eager torch."]
        is_compared_in_full = verdict.source_ran_on_gpu and not self.varies_on_gpu
        largest = self.reference.largest
        if (
            self.reference.size(largest) > (_AS_GIVEN_LIVE if self._is_live(largest) else _AS_GIVEN)
            and not is_compared_in_full
        ):
            verdict.notes.append("Only at shrunken sizes.")


def _by_variant(facts: KernelFacts, reference: Reference) -> list[tuple[list[Sizing], StateShapes | None]]:
    """Each variant's examples, the largest first. The variant with the largest of all comes last, since it is timed."""
    states = {call: each.state for each in facts.variants for call in each.calls}
    leaders = {call: each.calls[0] for each in facts.variants for call in each.calls}
    groups: dict[int, list[Sizing]] = {}
    for example in sorted(reference.given, key=reference.size, reverse=True):
        if 0 not in example.numbers:
            groups.setdefault(leaders.get(example.call, 0), []).append(example)
    return [(examples, states.get(examples[0].call)) for examples in reversed(groups.values())]
