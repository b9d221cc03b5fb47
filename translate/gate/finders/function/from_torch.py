"""The cases for our own translation of a torch function."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from translate.core.failure import Failure
from translate.gate import policy
from translate.gate.case import HostCall, RunSettings, Sizing
from translate.gate.compare import Expectation
from translate.gate.comparison import Difference
from translate.gate.finders.function.finder import MOST_CALLS, FunctionFinder
from translate.gate.finders.function.narrowing import NarrowSizes, has_own_widths
from translate.gate.finders.function.records import ANY_INTEGERS
from translate.gate.finders.function.small_sizes import SmallSizes
from translate.gate.observation import Observation, Trial

_AS_GIVEN = 2**18  # the most elements that an example may have to be simulated as it is
_AT_ALL = 2**26  # and that a shrunken call may have
_NARROW_ENOUGH = 2**22  # with the outputs of its layers
_PROBES = ("zeros", "nan", "large negative", "huge", "tiny", "infinite", "peaked", "subnormal")
_PROBE_STEPS = 100_000  # of the simulator, for all probes together
_FEWEST_PROBES = 2
_PackedCall = functools.partial(HostCall, layout="packed")


class FromTorchFinder(FunctionFinder):
    policy = policy.FROM_TORCH
    _ragged: Sizing
    _loose_on: frozenset[str] = frozenset()
    _takes_strides = True
    _has_timed_fill = False

    def trials(self) -> Iterator[Trial]:
        for call, settings in self._calls():
            self.job.progress("validate", f"{self.facts.name}, {call.fill} values")
            answer = self.reference.answer(call)
            if isinstance(answer, Failure):
                raise answer
            yield answer.with_settings(**vars(settings))

    def _calls(self) -> Iterator[tuple[HostCall, RunSettings]]:
        reference, usual = self.reference, RunSettings()
        for given in reference.given[:MOST_CALLS]:
            if reference.size(given) <= _AS_GIVEN:
                yield _PackedCall(given, "given"), usual
        sizes, smallest = self._search_for_sizes()
        ragged = self._ragged = sizes.for_calling(smallest)
        if (count := reference.size(ragged)) > _AT_ALL:
            message = f"the check of `{self.facts.name}` is inconclusive: it cannot be shrunk below {count} elements"
            raise self.comparison.refusal("G203", message, 0, "Give a smaller --example.")
        yield from self._on_each_path(sizes, smallest)
        for fill in ("wide", "small", "uniform", "large positive"):
            if self.coverage.unshown_results():
                yield _PackedCall(ragged, fill), usual
        for call, settings in self._on_each_path(sizes, smallest) if self.coverage.unshown_results() else ():
            if not self.coverage.is_complete():
                yield replace(call, keeps_casts=True), settings

    def _on_each_path(self, sizes: SmallSizes, smallest: Sizing) -> Iterator[tuple[HostCall, RunSettings]]:
        """Calls that together take the ways in which the translation can launch its kernels."""
        ragged = self._ragged
        yield HostCall(ragged, "normal", "strided"), RunSettings(falls_back=True)
        if not self._takes_strides:
            yield _PackedCall(ragged, "normal"), RunSettings(falls_back=True)
        yield _PackedCall(sizes.for_calling(sizes.shrunk(is_aligned=True)), "uniform"), RunSettings()
        yield _PackedCall(sizes.for_calling(sizes.separated(smallest)), "normal"), RunSettings(has_small_tiles=True)

    def probes(self) -> Iterator[Trial]:
        """At sizes whose kernels are compiled. A long model gets the first few."""
        fills = [ANY_INTEGERS] if self.reference.has_integer_data(self._ragged) else []
        fills += [fill for fill in _PROBES if fill not in self._loose_on]
        if self.job.backward:
            fills = [fill for fill in fills if fill != "infinite"]
        steps = min(sum(each.steps for each in log.launches) for log in self.comparison.logs)
        for fill in fills[: max(_PROBE_STEPS // max(steps, 1), _FEWEST_PROBES)]:
            if trial := self.probe(_PackedCall(self._ragged, fill), RunSettings(falls_back=True)):
                yield trial

    def _search_for_sizes(self) -> tuple[SmallSizes, Sizing]:
        """With the smallest ragged sizes that it found."""
        reference = self.reference
        number = reference.largest.call
        arguments = number, reference.numbers[number], reference.shapes, self.takes
        state = self.facts.state
        found: list[tuple[SmallSizes, Sizing]] = []
        if state and reference.size(reference.largest) > _AS_GIVEN and has_own_widths(state, reference.largest):
            narrow = NarrowSizes(*arguments, state)
            found.append((narrow, narrow.shrunk(is_aligned=False)))
            if 0 < self._size(*found[0]) <= _NARROW_ENOUGH:
                return found[0]
        sizes = SmallSizes(*arguments)
        found.append((sizes, sizes.shrunk(is_aligned=False)))
        return min(found, key=lambda each: self._size(*each) or math.inf)

    def _size(self, sizes: SmallSizes, sizing: Sizing) -> int:
        """0 if the source rejects it."""
        return self.reference.size(sizes.for_calling(sizing))

    def excuses(self, trial: Trial, problem: Difference | Failure) -> bool:
        """Where the source's own result depends on strides, the translation takes packed inputs alone."""
        assert trial.case.call
        is_guarded = isinstance(problem, Failure) and problem.raised.startswith("StridedInput")
        if is_guarded and trial.case.call.has_gaps:
            self._takes_strides = False
            return True
        return False

    def note(self, expectation: Expectation, found: Observation) -> None:
        """Full sizes get the first random values that were evidence for every result."""
        super().note(expectation, found)
        self._loose_on |= expectation.trial.reference.log.loose_on
        if expectation.trial.case.is_probe:
            return
        call, shown = expectation.trial.case.call, self.policy.evidence(expectation)
        assert call
        shows_all = shown.keys() >= {*self.coverage.shown, *self.coverage.unshown_results()}
        if shows_all and call.fill != "given" and not self._has_timed_fill:
            self.timed_fill, self._has_timed_fill = call.fill, True

    def advice(self) -> str:
        return "No fill of these arguments shows it. If other arguments would, add them as one more --example."

    def conclude(self) -> None:
        verdict = self.pool.verdict
        verdict.host_code_run = True
        verdict.notes = [f"{self._results_word()} compared with eager torch."]
        is_compared_in_full = verdict.source_ran_on_gpu and not self.has_dropout
        if self.reference.size(self.reference.largest) > _AS_GIVEN and not is_compared_in_full:
            verdict.notes.append("Only at shrunken sizes.")
