"""The cases for a candidate that anyone may have written, in an order that lets a failure name its cause."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from translate.core.diagnostics import Diagnostic
from translate.core.failure import Failure
from translate.core.resources import rules
from translate.gate import host_rules, in_worker, policy, values
from translate.gate.case import FULL_SIZE, HostCall, RunSettings, Sizing
from translate.gate.compare import Expectation
from translate.gate.comparison import Difference
from translate.gate.finders.function import causes
from translate.gate.finders.function.finder import MOST_CALLS, FunctionFinder
from translate.gate.finders.function.records import ANY_INTEGERS
from translate.gate.finders.function.reference import AFFORDABLE
from translate.gate.finders.function.sizes import TiledSizes
from translate.gate.job import given
from translate.gate.observation import CallLog, Observation, Trial

MOST_PICKS = 32  # configurations of a candidate's own search
TUNED = RunSettings(tunes=True)
COLD = RunSettings(tunes=True, reloads=True)
_MOST_SCALARS = 12
_CACHED_BYTES = 2**27  # what a card's L2 may still hold of a result when the timer stops
_FIRST_CALL = "only its first call is wrong: tuning repeats an in-place update or an atomic on the caller's arrays"
_BAKED_IN = "if it is right at the example's sizes, one of those is baked in"


class _Step(NamedTuple):
    call: HostCall
    settings: RunSettings
    cause: str = ""  # what a mismatch would suggest


class CandidateFinder(FunctionFinder):
    policy = policy.CANDIDATES
    base: Sizing  # the usual sizes
    _small: Sizing
    _step: _Step | None = None

    def trials(self) -> Iterator[Trial]:
        reference = self.reference
        for sizing in reference.given[:MOST_CALLS]:
            if not self.takes(sizing) and (failure := self.objections[sizing]):
                with given(FULL_SIZE):
                    raise failure
        sizes = TiledSizes(reference, self.takes)
        self.base = sizes.base()
        is_small = reference.size(reference.largest) <= AFFORDABLE // 16 and reference.is_defined(reference.largest)
        first = reference.largest if is_small else self.base
        self._small = min(first, sizes.ragged(self.base), key=reference.size)
        for step in self._steps(sizes, first):
            self._step, call = step, step.call
            self.job.progress("validate", f"{self.facts.name}, case {self.verdict.cases + 1}: {call.fill} values")
            if trial := self.trial(call, step.settings):
                yield trial
        if self.coverage.shown and self.agrees(HostCall(first), replace(COLD, launches=False)):
            raise self.comparison.refusal("G209", "the candidate gives the same results when its kernels do nothing")
        self._judge_declined_sizes()
        self.coverage.read |= set(reference.idle_inputs(self.base))

    def _steps(self, sizes: TiledSizes, first: Sizing) -> Iterator[_Step]:
        yield _Step(HostCall(first), COLD, "" if first in self.reference.given else _BAKED_IN)
        yield _Step(HostCall(first, "normal"), replace(TUNED, reuses=True), causes.BY_FILL["normal"])
        for call, cause in self._later_calls(sizes, first):
            open_values = 3 if self.verdict.cases % 2 else 0  # so that a candidate cannot count on either
            yield _Step(call, replace(TUNED, open_values=open_values), cause)
        ragged = HostCall(sizes.ragged(self.base), "normal")
        yield _Step(ragged, RunSettings(reloads=True), "it is wrong with DISABLE_AUTOTUNE=1")
        # A search that times launches itself has no list to count. On the second pick it keeps its last choices.
        for pick in range(1, min(max(2, self._choices()), MOST_PICKS)):
            yield _Step(ragged, replace(COLD, pick=pick), f"it is wrong when tuning picks configuration {pick + 1}")

    def _later_calls(self, sizes: TiledSizes, first: Sizing) -> Iterator[tuple[HostCall, str]]:
        reference = self.reference
        for sizing in reference.given[:MOST_CALLS]:
            if reference.size(sizing) <= AFFORDABLE:
                yield HostCall(sizing, "given"), ""
        ragged = sizes.ragged(self.base)
        for sizing in dict.fromkeys((self.base, ragged, sizes.separated(ragged))):
            if sizing != first:
                yield HostCall(sizing, "normal"), causes.OTHER_SIZES
        small = self._small
        for sizing in sizes.lengthened(small):
            yield HostCall(sizing, "normal"), causes.OTHER_SIZES
        for positions in reference.largest.groups():
            if sizes.is_usable(sizing := small.resized(positions, 1)):
                yield HostCall(sizing, "normal"), "it is wrong where an axis has size 1"
        yield HostCall(small, "normal", "padded"), "it is wrong on rows that have gaps and are misaligned"
        yield HostCall(small, "normal", "strided"), "it is wrong on strided inputs"
        for fill in ("ties", "large negative", "offset", "infinite"):
            yield HostCall(ragged, fill), causes.BY_FILL[fill]
        for fill in ("wide", "small"):
            if self.coverage.unshown_results():
                yield HostCall(small, fill), ""
        if self.coverage.unshown_results():
            yield HostCall(small, "normal", keeps_casts=True), ""

    def probes(self) -> Iterator[Trial]:
        reference, small = self.reference, self._small
        settings = dict.fromkeys((*values.PROBES, "nan"), TUNED)
        if reference.has_integer_data(small):
            settings[ANY_INTEGERS] = replace(TUNED, max_steps=max(log.step_limit() for log in self.comparison.logs))
        for fill in settings:
            self._step = _Step(HostCall(small, fill), settings[fill], causes.BY_FILL[fill])
            if trial := self.probe(self._step.call, self._step.settings):
                yield trial
        yield from self._with_gaps_in_vectors()
        yield from self._with_other_scalars()
        if reference.size(reference.largest) > AFFORDABLE and not self.sides.real_target:
            self._account_for_full_size()

    def _with_gaps_in_vectors(self) -> Iterator[Trial]:
        """Triton code commonly takes a vector to be packed. One that reads the stride has to use it rightly."""
        places = (place for _, place in self.reference.numbers[self._small.call])
        vectors = [place.name for place in places if place.rank == 1]
        if (
            vectors
            and self.job.target.language == "triton"
            and self.sides.target.asks_for_strides(self._small, vectors)
        ):
            self._step = _Step(HostCall(self._small, "normal", "interleaved"), TUNED, "it ignores a vector's stride")
            if trial := self.probe(self._step.call, self._step.settings):
                yield trial

    def _with_other_scalars(self) -> Iterator[Trial]:
        for name, others in list(self.reference.other_scalars(self._small).items())[:_MOST_SCALARS]:
            if name in self.job.assumptions.names():
                continue
            calls = (HostCall(self._small, "normal", scalars=((name, value),)) for value in others)
            if trial := next(filter(None, (self.probe(call, TUNED) for call in calls)), None):
                assert trial.case.call
                self._step = _Step(trial.case.call, TUNED, f"it ignores `{name}`, or has the example's value baked in")
                yield trial

    def _account_for_full_size(self) -> None:
        """A result that its kernels wrote all over in every case has to be within reach of the real grids too."""
        with given(FULL_SIZE):
            sampled = self.sides.target.sample(self.reference.largest)
        for name, share in sampled.stores.items():
            if 0 < share < 1 and all(log.stores.get(name, 1) >= 1 for log in self.comparison.logs):
                message = f"at {FULL_SIZE} the candidate's blocks write at most {math.floor(100 * share)}% of {name}"
                advice = "Fix the candidate: its grid may be capped, with no loop over the rest."
                raise self.comparison.refusal("G202", message, sampled.launches[-1].line, advice)

    def _choices(self) -> int:
        """The most configurations that one of its searches had."""
        return max((log.choices for log in self.comparison.logs), default=1)

    def _warn(self, message: str, detail: str = "", line: int = 0) -> None:
        """Each warning is given once, whatever its detail."""
        if not any(each.message.startswith(message) for each in self.verdict.diagnostics):
            self.verdict.diagnostics.append(Diagnostic("W413", message + detail, self.job.to_mend(None, line)))

    def excuses(self, trial: Trial, problem: Difference | Failure) -> bool:
        assert trial.case.call
        if not isinstance(problem, Failure):
            return False
        call, is_declined = trial.case.call, problem.kind in ("example", "rejected")
        if is_declined and call.has_gaps:
            warning = "the candidate declines strided inputs: "
        elif is_declined and call.scalars:
            warning = "the candidate declines {}={}: ".format(*call.scalars[0])
        elif call.fill == ANY_INTEGERS and (is_declined or problem.kind == "fault"):
            warning = "the candidate takes integers as indices or counts, and fails on others that the source takes: "
        else:
            return False
        self._warn(warning, problem.message, problem.line)
        return True

    def note(self, expectation: Expectation, found: Observation) -> None:
        super().note(expectation, found)
        if not self.verdict.errors and expectation.changed:
            name = expectation.changed[0]
            self.verdict.errors = expectation.error_map(name, found.values[name])

    def likely_cause(self, difference: Difference) -> str:
        case, mismatch = difference.trial.case, difference.mismatch
        assert case.call
        cause = self._step.cause if self._step else ""
        if case.settings.reuses and self.agrees(case.call, COLD) and not difference.where:
            message = "the candidate is right when it is freshly loaded, and wrong on new values at the same addresses"
            raise self.comparison.refusal("G209", f"{message}: it caches results")
        if self._step and not self.verdict.cases and not difference.where and self.agrees(case.call, TUNED):
            cause = _FIRST_CALL
        if mismatch.right is None:
            return cause
        found = difference.found.values[mismatch.name]
        evident = causes.shown_by_values(difference.trial, mismatch.name, found, mismatch.right)
        if evident == causes.PRECISION and cause == causes.OTHER_SIZES:
            return evident
        return "; ".join(part for part in (evident, cause) if part)

    def _to_reproduce(self, settings: RunSettings) -> RunSettings:
        return replace(settings, reloads=True, reuses=False)

    def _judge_declined_sizes(self) -> None:
        """Declining some sizes that the source takes earns a warning, and declining all but the example's a refusal."""
        reference = self.reference
        declined = (
            failure
            for sizing, failure in self.objections.items()
            if failure and reference.size(sizing) <= AFFORDABLE and reference.trial(HostCall(sizing), is_whole=False)
        )
        if not (failure := next(declined, None)):
            return
        if all(objection or sizing in reference.given for sizing, objection in self.objections.items()):
            message = f"the candidate takes no other sizes than the example's, so they are baked in: {failure.message}"
            raise self.comparison.refusal("G209", message, failure.line)
        self._warn("the candidate declines some sizes that the source takes: ", failure.message, failure.line)

    def advice(self) -> str:
        return "The calls so far leave this gap. It takes one more --example, with other arguments."

    def inspect_build(self, built: CallLog) -> None:
        comparison = self.comparison
        self.pool.verdict.contract = self.reference.contract(self.base)
        has_floats = host_rules.has_float_results(self.reference.usual(self.base))
        usual = {name for log in comparison.logs for name in host_rules.forbidden_ops(self.policy, log, has_floats)}
        for name, line in host_rules.forbidden_ops(self.policy, built, has_floats).items():
            if name not in usual:
                message = f"at {FULL_SIZE} the candidate falls back to torch: its host code computes `{name}`"
                raise comparison.refusal("G209", message, line)
        if not built.launches:
            raise comparison.refusal("G209", f"at {FULL_SIZE} the candidate never launches a kernel")
        simulated = {(launch.factory, launch.name) for log in comparison.logs for launch in log.launches}
        for launch in () if self.sides.real_target else built.launches:
            if (launch.factory, launch.name) not in simulated:
                message = f"the check is inconclusive: `{launch.name}` is launched only at sizes too large to simulate"
                raise comparison.refusal(
                    "G203", message, launch.line, "Verify it on a GPU, or add a smaller --example."
                )

    def inspect_timing(self, source: "in_worker.Side", target: "in_worker.Side") -> None:
        # A candidate might stop working once it has been called often enough.
        case = self.reference.at_full_size("normal")
        expected, found = source.prepare(self.facts.name, case), target.prepare(self.facts.name, case)
        assert expected and found and self.verdict.timing
        self.inspect_results(expected, found)
        self.require_possible(self.base, self.verdict.timing.target_us)

    def require_possible(self, base: Sizing, time_us: float) -> None:
        """Refuses a time in which the results could not be written at twice the fastest card's bandwidth."""
        fastest = max(card["bandwidth"] for card in rules("cards").values())
        if self.reference.result_bytes(base) - _CACHED_BYTES > 2e3 * fastest * time_us or time_us <= 0:
            message = f"the candidate's time of {time_us:.1f} µs is not physically possible"
            raise self.comparison.refusal("G209", f"{message}: no card writes its results so fast")

    def conclude(self) -> None:
        verdict = self.pool.verdict
        verdict.host_code_run = True
        verdict.notes = [f"{self._results_word()} of whole calls compared."]
        if self._choices() > MOST_PICKS:
            verdict.notes.append(f"Only {MOST_PICKS} of {self._choices()} configurations were checked.")
        if self.reference.size(self.reference.largest) > AFFORDABLE and not verdict.source_ran_on_gpu:
            verdict.notes.append("Only at shrunken sizes.")
