"""Compares one kernel with its translation, case by case, until the cases cover both."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import compare
from translate.gate.branches import StaticBranches
from translate.gate.case import Case, Outcome, Trial
from translate.gate.compare import Expectation, Mismatch
from translate.gate.coverage import Coverage
from translate.gate.finders.kernel import settings
from translate.gate.finders.kernel.recipes import PATTERNS
from translate.gate.job import Job, KernelVerdict
from translate.workers.worker import Worker

MAX_ATTEMPTS = 80
_HOPELESS_AFTER = 12  # attempts with no valid case at all
_MAX_INSTANCES = 8
_MAX_VARIATIONS = 24  # of the module-level values
_ATTEMPTS_PER_VARIATION = 12
_RECORDED_ALWAYS = 3  # the rest are replayed only while coverage is short
_CASES_WITH_VARIANTS = 8
_GPU_MAX_BYTES = 2**32


@dataclass
class Crew:
    """The workers that one kernel's check needs."""

    source: Worker
    target: Worker
    real_source: Worker | None = None
    real_target: Worker | None = None

    def workers(self) -> list[Worker]:
        return [worker for worker in (self.source, self.target, self.real_source, self.real_target) if worker]


class Validation:
    def __init__(self, job: Job, facts: KernelFacts, crew: Crew, verdict: KernelVerdict) -> None:
        self.job, self.facts, self.crew, self.verdict = job, facts, crew, verdict
        self.coverage = self.empty_coverage()
        self.looseness = 0.0  # the widest allowance that an example's launch needed
        self.examples: list[Case] = []  # the real launches that were checked
        self._replayed = 0
        self.last_case = Case(facts.name, 0, (1, 1, 1), {})

    def empty_coverage(self) -> Coverage:
        return Coverage(
            {*self.job.support, *StaticBranches("\n".join(self.job.target_lines), self.facts.name).dead_lines()}
        )

    def ask(self, worker: Worker, method: str, *args: object, inputs: object = "") -> object:
        try:
            return worker.call(method, *args)
        except Failure as failure:
            is_source = worker in (self.crew.source, self.crew.real_source)
            raise Refusal(self.job.explain(failure, is_source, self.facts, inputs)) from None

    def run(self) -> None:
        """Raises a Refusal unless the two agree, on cases that are enough to go by."""
        self.crew.source.call("aim_at", "\n".join(self.job.target_lines))
        recorded = self._with_instances(self.job.recorded.get(self.facts.name, []))
        instances = min(self.crew.source.call("instances", self.facts.name), _MAX_INSTANCES)
        for case in (*self.crew.source.call("recorded", self.facts.name), *recorded[:_RECORDED_ALWAYS]):
            self._replay(case)
        for number, trial in enumerate(self.own_trials(instances)):
            if trial:
                self.check(trial)
            is_hopeless = number >= _HOPELESS_AFTER and self.verdict.cases == self.verdict.example_cases
            if is_hopeless or (number + 1 >= len(PATTERNS) and self.coverage.is_complete()):
                break
            if number + 1 == len(PATTERNS):  # real launches are dear, but likelier to help than more of our own
                self._replay_until_complete(recorded)
        self._replay_until_complete(recorded)
        if self.facts.settings and self.verdict.cases and not self.coverage.is_complete():
            self._try_other_settings()
        if not self.coverage.is_complete():
            raise Refusal(self.inconclusive(instances))
        if self.examples:
            self.examples += recorded[-1:]  # the largest, to be timed

    def _try_other_settings(self) -> None:
        """Reaches the branches that module-level values rule out, by changing those values on every side."""
        last_case = self.last_case
        for changes in itertools.islice(settings.variations(self.facts.settings), _MAX_VARIATIONS):
            if self.coverage.is_complete():
                break
            self._configure(changes)
            for number in range(_ATTEMPTS_PER_VARIATION):
                gaps = self.coverage.source_gaps() + self.coverage.target_gaps()
                trial = self.ask(self.crew.source, "attempt", self.facts, 0, number)
                if isinstance(trial, Trial):
                    self._check_changed(trial, changes)
                is_stuck = number > 1 and gaps == self.coverage.source_gaps() + self.coverage.target_gaps()
                if self.coverage.is_complete() or (is_stuck and all(kind != "mask edge" for kind, _ in gaps)):
                    break
        self._configure([])
        self.last_case = last_case

    def _configure(self, changes: list[settings.Change]) -> None:
        for side in self.crew.workers():
            self.ask(side, "configure", changes)

    def _check_changed(self, trial: Trial, changes: list[settings.Change]) -> None:
        try:
            self.check(trial)
        except Refusal as refusal:
            self.verdict.mismatch = None  # a reproducer would run with the file's own values
            note = f"\n  settings: {', '.join(map(str, changes))}"
            raise Refusal(*(replace(each, message=each.message + note) for each in refusal.diagnostics)) from None

    def _with_instances(self, cases: list[Case]) -> list[Case]:
        """Has every side make the kernels that a function made in the recorded run."""
        made: dict[str, int] = {}
        for case in cases:
            if case.closure is not None and repr(case.closure) not in made:
                numbers = [self.ask(side, "instantiate", case.kernel, case.closure) for side in self.crew.workers()]
                made[repr(case.closure)] = int(str(numbers[0]))
        is_loaded = self.crew.source.call("instances", self.facts.name)
        return [replace(case, instance=made.get(repr(case.closure), 0)) for case in cases if is_loaded]

    def _replay_until_complete(self, recorded: list[Case]) -> None:
        for case in recorded[max(self._replayed, _RECORDED_ALWAYS) :]:
            if not self.coverage.is_complete():
                self._replay(case)
        self._replayed = len(recorded)

    def _replay(self, case: Case) -> None:
        try:
            self.check(self.crew.source.call("replay", self.facts, case))
            self.examples.append(case)
        except Failure as failure:
            if failure.kind != "fault":
                raise Refusal(self.job.explain(failure, True, self.facts, case)) from None
            message = f"a real launch of `{self.facts.name}` proves nothing: {failure.message}"
            self.verdict.diagnostics.append(Diagnostic("W403", message, self.job.in_source(failure.line, self.facts)))

    def own_trials(self, instances: int) -> Iterator[Trial | None]:
        """The source works one case ahead of the target."""
        source = self.crew.source
        for number in range(MAX_ATTEMPTS if instances else 0):
            if not source.is_busy:
                source.send("attempt", self.facts, number % instances, number)
            try:
                trial = source.receive()
            except Failure as failure:
                raise Refusal(self.job.explain(failure, True, self.facts)) from None
            source.send("attempt", self.facts, (number + 1) % instances, number + 1)
            yield trial

    def check(self, trial: Trial) -> None:
        """Runs the target on a trial's case, and raises a Refusal unless it agrees with the source."""
        case, verdict, tolerance = trial.case, self.verdict, self.job.tolerance
        largest = max((array.end for array in case.arrays().values()), default=0)
        is_small = largest < _GPU_MAX_BYTES // 16
        is_first_generated = not case.is_example and verdict.cases == verdict.example_cases
        tunes = is_small and is_first_generated  # once, from a cold cache
        expectation = Expectation(trial, replace(compare.SIMULATED, tolerance=tolerance))
        outcome = self.ask(self.crew.target, "run", case, tunes, inputs=case)
        assert isinstance(outcome, Outcome)
        self._require(expectation.mismatch(outcome), case, "")
        self.coverage.add(trial, outcome, expectation.is_evidence(tolerance))
        if outcome.has_fallback or (
            outcome.has_variant and (verdict.cases < _CASES_WITH_VARIANTS or self.coverage.target_gaps())
        ):
            other = self.ask(self.crew.target, "run", case, False, True, inputs=case)
            assert isinstance(other, Outcome)
            self._require(expectation.mismatch(other), case, " on the fallback path")
            self.coverage.add_variant(other, expectation.is_evidence(tolerance))
        verdict.cases += 1
        if case.is_example:
            verdict.example_cases += 1
            self.looseness = max(self.looseness, expectation.looseness())
        if is_small:
            self.last_case = case
        if self.crew.real_target and case.is_real and largest < _GPU_MAX_BYTES:
            self._check_on_gpu(trial, outcome, tunes)

    def _check_on_gpu(self, trial: Trial, simulated: Outcome, tunes: bool) -> None:
        case, strictness = trial.case, replace(compare.ON_GPU, tolerance=self.job.tolerance)
        by_simulator = Expectation(trial, strictness)
        if trial.reordered and (
            not trial.reordered.values or by_simulator.mismatch(trial.reordered) or by_simulator.looseness() > 0.25
        ):
            return  # the result depends on which block runs first, which a GPU does not fix
        real, found = self._run_on_gpu(trial, tunes)
        if trial.is_sampled and not real:
            return
        if real and not trial.is_sampled and by_simulator.mismatch(real):
            # Padding that the source leaves open is zero in the simulator, and anything on a GPU.
            if trial.met_open_padding:
                real = None
            else:
                self.verdict.simulator_disagreements += 1
        found.writers = simulated.writers
        self._require(Expectation(trial, strictness, real).mismatch(found), case, " on the GPU")
        if not trial.is_sampled:
            of_target = replace(trial, reference=simulated)
            self.verdict.simulator_disagreements += bool(Expectation(of_target, strictness).mismatch(found))
        self.verdict.gpu_cases += 1

    def _run_on_gpu(self, trial: Trial, tunes: bool) -> tuple[Outcome | None, Outcome]:
        """The source's outcome, if it runs there, and the target's."""
        assert self.crew.real_target
        case = trial.case
        real = None
        self.crew.real_target.send("run", case, tunes)
        try:
            real = self.crew.real_source.call("run", case, False) if self.crew.real_source else None
        except Failure as failure:
            if failure.kind != "rejected":  # its back end may reject what its front end took
                raise Refusal(self.job.explain(failure, True, self.facts, case)) from None
        try:
            found = self.crew.real_target.receive()
        except Failure as failure:
            raise Refusal(self.job.explain(failure, False, self.facts, case)) from None
        if real and case.program:  # what the source leaves unwritten of the arrays that it allocates is garbage
            for name in case.program.returns:
                initial = case.arrays()[name].values
                written = trial.reference.writers.get(name, 0)
                real.values[name] = np.where(written, real.values.get(name, initial), initial)
        return real, found

    def _require(self, mismatch: Mismatch | None, case: Case, where: str) -> None:
        if mismatch is None:
            return
        self.verdict.errors = mismatch.errors
        self.verdict.mismatch = case if self.job.saves_mismatch else None
        unwritten = "" if mismatch.source_line else ", which the source does not write"
        message = (
            f"`{self.facts.name}` and its translation differ{where} "
            f"in `{mismatch.argument}`{list(mismatch.index)}{unwritten}: "
            f"{mismatch.expected!r} in the source, {mismatch.found!r} in the translation "
            f"(allowed: {mismatch.allowed:.3g}; {mismatch.count} elements differ)"
            f"{self.job.in_target(mismatch.target_line)}\n  inputs: {case}"
        )
        raise Refusal(Diagnostic("G202", message, self.job.in_source(mismatch.source_line, self.facts)))

    def inconclusive(self, instances: int) -> Diagnostic:
        coverage, name = self.coverage, self.facts.name
        line = 0
        if not instances:
            reason = "a factory makes it, and nothing that ran called the factory"
        elif not self.verdict.cases:
            objection, line = self.crew.source.call("objection", self.facts, 0)
            reason = f"no input was found that the source accepts; its last objection was: {objection}"
        elif not coverage.evidence:
            reason = "on no input did it write enough finite, well-conditioned values to compare"
        elif gaps := coverage.source_gaps():
            _, line = gaps[0]
            reason = "no input reached the " + ", the ".join(f"{what} on line {at}" for what, at in gaps[:6])
        elif gaps := coverage.target_gaps():
            reason = f"no input reached a {gaps[0][0]} of the translation{self.job.in_target(gaps[0][1])}"
        else:
            reason = f"the values of `{coverage.idle_inputs()[0]}` never affected its output"
        call = _host_function(self.job.source_lines, (*self.facts.route, name)[0])
        advice = f"Add a real call that does, such as --example '{call}', or take your tests' launches with --run."
        return Diagnostic(
            "G203", f"the check of `{name}` is inconclusive: {reason}", self.job.in_source(line, self.facts), advice
        )


def _host_function(lines: list[str], kernel: str) -> str:
    """A call of the first function that mentions the kernel, for the user to fill in."""
    tree = ast.parse("\n".join(lines))
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name != kernel):
        if any(getattr(node, "id", getattr(node, "name", None)) == kernel for node in ast.walk(function)):
            return f"{function.name}({', '.join(f'<{arg.arg}>' for arg in function.args.args)})"
    return "my_function(f16[100, 70])"
