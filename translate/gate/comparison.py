"""Runs the target on a trial's case, in a simulator and on the GPU, and compares it with the source."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import host_rules, in_worker, literals
from translate.gate.case import Case
from translate.gate.compare import ON_GPU, Expectation, Mismatch, Strictness
from translate.gate.coverage import Coverage
from translate.gate.job import Job, KernelVerdict
from translate.gate.observation import CallLog, Observation, Trial
from translate.gate.policy import Policy
from translate.gate.pool import Sides
from translate.workers import remote
from translate.workers.worker import Answer

SMALL_BYTES = 2**28  # of a case's largest array
_GPU_MAX_BYTES = 2**32
_CASES_WITH_VARIANTS = 8
_ORDER_MATTERS = 0.25  # a looseness that only a race explains


@dataclass
class Difference(Exception):
    """The two sides differ on a trial."""

    trial: Trial
    found: Observation
    mismatch: Mismatch
    where: str = ""
    expectation: Expectation | None = None

    def is_within(self, wider: Trial) -> bool:
        """Whether this very result is right by another trial. A second run could hide a fault of the first."""
        return self.expectation is not None and not self.expectation.with_trial(wider).mismatch(self.found)


class NotForGpu(Exception):
    """Only a simulator could run the target on this case, and none can."""


class Comparison:
    """One unit's two sides, and all that their cases have shown so far."""

    def __init__(
        self, job: Job, facts: KernelFacts, policy: Policy, sides: Sides[Any, Any], exempt: Collection[int]
    ) -> None:
        self.job, self.facts, self.policy = job, facts, policy
        self._sides: Sides[Any, in_worker.Side] = sides
        self.verdict = KernelVerdict(facts.name, facts.location.line)
        self.coverage = Coverage(policy, exempt)
        self.logs: list[CallLog] = []  # of the target's simulated calls
        self._with_fallback: set[int] = set()  # the lines of the cases that also took the other path
        self.most_on_gpu = math.inf  # cases
        self.has_lost_real_source = False  # after a crash, every later call on that GPU context fails
        self.unsimulated: Failure | None = None  # why cases ran on the GPU alone, if any did

    def refusal(self, code: str, message: str, target_line: int = 0, advice: str = "") -> Refusal:
        message += self.job.in_target(target_line)
        return Refusal(Diagnostic(code, message, self.job.to_mend(self.facts, target_line), advice))

    def expectation(
        self, trial: Trial, strictness: Strictness | None = None, real: Observation | None = None
    ) -> Expectation:
        return Expectation(trial, replace(strictness or self.policy.strictness, tolerance=self.job.tolerance), real)

    def compare(self, trial: Trial) -> tuple[Expectation, Observation]:
        """Raises a Difference, a worker's Failure, or a Refusal for a broken rule."""
        if self._is_time_to_tune(trial):
            trial = trial.with_settings(tunes=True)
        expectation = self.expectation(trial)
        try:
            found = self._run(self._sides.target, trial)
        except Failure as failure:
            if not self.leaves_to_gpu(failure):
                raise
            self.unsimulated = failure
            return expectation, self._compare_unsimulated(expectation)
        self.logs.append(found.log)
        self._require(expectation, trial, found)
        self._require_same_elements(trial, found)
        if self.policy.keeps_literals and (pair := literals.altered(trial, found)):
            message = f"the translation of `{self.facts.name}` has {pair[1]:.9g} where the source has {pair[0]:.9g}"
            raise self.refusal("G202", message)
        if trial.case.is_probe:
            self.verdict.cases += 1
            return expectation, found
        self.coverage.add(expectation, found, str(self.job.target.path))
        if self._wants_fallback(found) or (found.has_variant and self._wants_variants()):
            variant = trial.with_settings(tunes=False, falls_back=True)
            other = self._run(self._sides.target, variant)
            self._require(expectation, variant, other, " on the fallback path")
            self.coverage.add_variant(expectation, other)
        if self._suits_gpu(trial):
            self._compare_on_gpu(trial, found)
        self._count(trial.case)
        return expectation, found

    def _compare_unsimulated(self, expectation: Expectation) -> Observation:
        """For a target that is beyond its simulator. Only the source's coverage can be measured."""
        trial = expectation.trial
        found = self._compare_on_gpu(trial) if self._suits_gpu(trial) and not trial.case.is_probe else None
        if not found:
            raise NotForGpu
        self.coverage.add(expectation, Observation(found.values), str(self.job.target.path))
        self._count(trial.case)
        return found

    def _count(self, case: Case) -> None:
        self.verdict.cases += 1
        self.verdict.example_cases += case.is_example

    def leaves_to_gpu(self, failure: Failure) -> bool:
        """Whether a GPU may stand in for a simulator here. Only a simulation catches a candidate's tricks."""
        return failure.kind == "simulator" and self.policy.is_trusted and self._sides.real_target is not None

    def compare_without_simulators(self, case: Case) -> bool:
        """For a source that cannot be simulated. Returns whether agreeing is evidence."""
        source, target = self._sides.real_source, self._sides.real_target
        assert source and target
        # There is no run in float64, so its own error is what differs between two runs.
        first, second = source.run(case), source.run(case)
        trial = Trial(case, Observation.of_call(first.values, case.inputs(), first.log), second)
        expectation = self.expectation(trial, ON_GPU)
        self._require(expectation, trial, self._run(target, trial), " on the GPU")
        self._count(case)
        self.verdict.gpu_cases += 1
        return expectation.is_evidence(self.job.tolerance)

    def try_out(self, trial: Trial) -> tuple[Observation, Mismatch | None]:
        """A simulated run that counts for nothing."""
        found = self._observed(self._sides.target, trial)
        return found, self.expectation(trial).mismatch(found)

    def _is_time_to_tune(self, trial: Trial) -> bool:
        is_first_generated = not trial.case.is_example and self.verdict.cases == self.verdict.example_cases
        return self.policy.tunes_once and is_first_generated and trial.case.largest_array() < SMALL_BYTES

    def _wants_fallback(self, found: Observation) -> bool:
        """It costs a compilation. The two paths differ by layout and by line, which the first cases mostly cover."""
        if not found.has_fallback:
            return False
        lines = {line for _, line in found.reached}
        is_new = not lines <= self._with_fallback
        self._with_fallback |= lines
        return is_new or self.verdict.cases < self.policy.cases_with_fallback or bool(self.coverage.target_gaps())

    def _wants_variants(self) -> bool:
        return self.verdict.cases < _CASES_WITH_VARIANTS or bool(self.coverage.target_gaps())

    def _observed(self, side: "in_worker.Side", trial: Trial) -> Observation:
        found = side.run(trial.case)
        if not self.policy.is_trusted:  # another author's module may keep state of its own
            known = trial.reference.values
            found.values = {name: each for name, each in found.values.items() if name in known or "self." not in name}
        return found

    def _run(self, side: "in_worker.Side", trial: Trial) -> Observation:
        found = self._observed(side, trial)
        is_simulated = side is self._sides.target
        if breach := host_rules.broken_rule(self.job, self.policy, trial, found.log, self.logs, is_simulated):
            rule, line = breach
            raise self.refusal("G209", f"{self.job.target_of(f'`{self.facts.name}`')} {rule}", line)
        return found

    @staticmethod
    def _require(expectation: Expectation, trial: Trial, found: Observation, where: str = "") -> None:
        if mismatch := expectation.mismatch(found):
            raise Difference(trial, found, mismatch, where, expectation)

    def _require_same_elements(self, trial: Trial, found: Observation) -> None:
        """Nothing but the source's own accesses shows which of an array's elements exist."""
        if not self.policy.takes_pointers or trial.reordered or trial.case.contended:
            return
        for name, touched in found.touched.items():
            allowed = trial.reference.touched.get(name)
            if allowed is not None and allowed.shape == touched.shape and allowed.any() and (touched & ~allowed).any():
                message = f"the translation of `{self.facts.name}` reads more of `{name}` than the source does"
                raise self.refusal("G202", f"{message}\n  inputs: {trial.case}")

    def _suits_gpu(self, trial: Trial) -> bool:
        case = trial.case
        if not self._sides.real_target or self.verdict.gpu_cases >= self.most_on_gpu:
            return False
        if not case.is_real or case.settings.pick or case.largest_array() >= _GPU_MAX_BYTES:
            return False
        if not trial.reordered:
            return True
        # A GPU does not fix which block runs first.
        expectation = self.expectation(trial, ON_GPU)
        is_steady = trial.reordered.values and not expectation.mismatch(trial.reordered)
        return bool(is_steady) and expectation.looseness() <= _ORDER_MATTERS

    def _compare_on_gpu(self, trial: Trial, simulated: Observation | None = None) -> Observation | None:
        """Returns what the target made of the case, unless there was nothing to compare that with."""
        assert self._sides.real_target
        source = None if self.has_lost_real_source else self._sides.real_source
        answer = source and remote.later(source.run, trial.case.with_settings(tunes=False))
        try:
            found = self._run(self._sides.real_target, trial)
        except Failure as failure:
            is_excused = self.policy.may_not_build and failure.kind == "rejected" and not trial.case.is_example
            if is_excused and answer and _is_rejected(answer):
                return None
            raise
        try:
            real = _without_garbage(trial, answer.result()) if answer else None
        except Failure as failure:
            # Its back end may reject what its front end took. And the simulator has shown that one of the gate's own
            # cases is defined, so a crash on it is that back end's too.
            has_crashed = failure.kind == "fault" and not trial.case.is_example
            if failure.kind != "rejected" and not has_crashed:
                raise
            self.has_lost_real_source |= has_crashed
            real = None
        if trial.is_sampled and not real:
            return None
        if real and not trial.is_sampled and self.expectation(trial, ON_GPU).mismatch(real):
            # Padding that the source leaves open is zero in the simulator, and anything on a GPU.
            if trial.met_open_padding:
                real = None
            else:
                self.verdict.simulator_disagreements += 1
        found.writers = simulated.writers if simulated else {}
        self._require(self.expectation(trial, ON_GPU, real), trial, found, " on the GPU")
        if simulated and not trial.is_sampled:
            of_target = self.expectation(replace(trial, reference=simulated), ON_GPU)
            self.verdict.simulator_disagreements += bool(of_target.mismatch(found))
        self.verdict.gpu_cases += 1
        return found


def _is_rejected(answer: Answer[Observation]) -> bool:
    try:
        answer.result()
    except Failure as failure:
        return failure.kind == "rejected"
    return False


def _without_garbage(trial: Trial, real: Observation) -> Observation:
    """What a program leaves unwritten of the arrays that it allocates holds anything on a GPU."""
    inputs = trial.case.inputs()
    for name in trial.case.program.returns if trial.case.program else ():
        written = trial.reference.writers.get(name, 0)
        real.values[name] = np.where(written, real.values.get(name, inputs[name]), inputs[name])
    return real
