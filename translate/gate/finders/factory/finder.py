"""Compares one program with its translation, until the cases cover both."""

import ast
import contextlib
import copy
import re
from collections.abc import Callable
from dataclasses import replace

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.gate.branches import StaticBranches
from translate.gate.case import Case, Trial
from translate.gate.compare import SIMULATED, Expectation
from translate.gate.coverage import Coverage
from translate.gate.finders.factory.outline import Seed
from translate.gate.finders.factory.patterns import PATTERNS
from translate.gate.job import Job
from translate.gate.validation import Crew, Validation
from translate.source.scanning import names_in
from translate.workers.worker import Worker

WORKERS = "translate.gate.finders.factory.side"
_MAX_ATTEMPTS, _PATIENCE = 40, 10  # in all, and in a row with nothing gained
_RAGGED_TRIES = 2  # every size of a ragged case is ragged at once, so a few show which edges can be met


def rooted(job: Job) -> Job:
    """The job, with the outermost factories as what each side has to load."""
    roots = tuple(dict.fromkeys(facts.route[0] for facts in job.kernels))
    return replace(job, source=replace(job.source, kernels=roots), target=replace(job.target, kernels=roots))


def with_calls(job: Job, crew: Crew, arch: str, hire: Callable[[], Worker]) -> Job:
    """The job, with the examples' calls; and for programs that have no real call, those in the file's own code."""
    names = {facts.route[-1] for facts in job.kernels}
    recorded = {name: [*crew.source.call("recorded", name), *job.recorded.get(name, ())] for name in names}
    job = replace(job, recorded=recorded)
    seeds = {}
    if wanting := [facts for facts in job.kernels if not _calls_of(job, facts.route)]:
        job.progress("validate", "looking for the file's own calls")
        with contextlib.closing(hire()) as harvester, contextlib.suppress(Failure):  # the gate can still guess
            harvester.call("Harvester", job.source, arch)
            seeds = harvester.call("seeds", wanting)
    return replace(job, seeds=seeds)


def _calls_of(job: Job, route: tuple[str, ...]) -> list[Case]:
    return [case for case in job.recorded.get(route[-1], ()) if case.program and case.program.route == route]


class ProgramValidation(Validation):
    def empty_coverage(self) -> Coverage:
        text = "\n".join(self.job.target_lines)
        self._tree = ast.parse(text)
        functions = [node for node in self._tree.body if isinstance(node, ast.FunctionDef)]
        used = {name for node in functions if node.name == self.facts.route[0] for name in names_in(node)}
        kernels = {node.name for node in functions if node.name in used and len(node.decorator_list) > 1}
        return Coverage({*self.job.support, *StaticBranches(text, kernels).dead_lines()}, _RAGGED_TRIES)

    def run(self) -> None:
        source, facts = self.crew.source, self.facts
        calls = _calls_of(self.job, facts.route)
        seeds = [_seed_of(case) for case in calls] + self.job.seeds.get(facts.location.line, [])
        if not source.call("start", facts, seeds):
            raise Refusal(self.inconclusive(1))
        for case in calls:
            self._replay(case)
        fewest = 0  # gaps, after the last attempt that made progress
        last_progress = 0
        for number in range(_MAX_ATTEMPTS):
            tested = self._still_to_probe() if number >= len(PATTERNS) else set()
            if number >= len(PATTERNS) and (self.coverage.is_complete() or number > last_progress + _PATIENCE):
                break
            for trial in source.call("attempt", number, self.coverage.source_gaps(), tested):
                self.check(trial)
            self.coverage.undefined = source.call("undefined_branches")
            if not self.coverage.evidence and number > len(PATTERNS) + 1:
                break
            left = len([*self.coverage.source_gaps(), *self.coverage.target_gaps(), *self.coverage.idle_inputs()])
            if left < fewest or tested or number < len(PATTERNS):
                fewest, last_progress = left, number
        if not self.coverage.is_complete():
            raise Refusal(self.inconclusive(1))
        for _, line in self.coverage.untried_branches():
            message = f"`{facts.name}` was undefined on every input that took one of the two ways of this branch"
            self.verdict.diagnostics.append(Diagnostic("W412", message, self.job.in_source(line, facts)))

    def _replay(self, case: Case) -> None:
        with contextlib.suppress(_TooLarge):
            super()._replay(case)

    def check(self, trial: Trial | None) -> None:
        if trial is None:
            raise _TooLarge
        before = copy.deepcopy(self.coverage)
        try:
            super().check(trial)
        except Refusal as refusal:
            if not self._is_unfair(trial.case, refusal.diagnostics[0]):
                raise
            self.coverage = before
            self.verdict.errors = self.verdict.mismatch = None
        expectation = Expectation(trial, SIMULATED)
        if not self.verdict.example_cases and expectation.is_evidence(0):  # for examples too large to be cases
            self.looseness = max(self.looseness, expectation.looseness())

    def _is_unfair(self, case: Case, complaint: Diagnostic) -> bool:
        """Whether the gate made up a tile that the translation may decline, or a case that the source cannot build."""
        assert case.program
        if case.is_example or complaint.code not in ("G201", "G202"):
            return False
        if case.program.has_odd_tiles and complaint.code == "G201" and re.search("power of (two|2)", complaint.message):
            return True
        return bool(self.crew.source.call("refuses_only", case))

    def _still_to_probe(self) -> set[str]:
        """The names that select a branch of the translation that has not run. One that nothing selects is let go."""
        if self.coverage.source_gaps() or not self.coverage.evidence:
            return set()
        for kind, line in self.coverage.target_gaps():
            if kind != "compile-time branch":
                continue
            tested = self._tested_for(line)
            if self.crew.source.call("can_probe", tested):
                return tested
            self.coverage.exempt.add(line)
            message = (
                f"no arguments that `{self.facts.name}` accepts were found to select a branch{self.job.in_target(line)}"
            )
            self.verdict.diagnostics.append(Diagnostic("W412", message, self.facts.location))
        return set()

    def _tested_for(self, line: int) -> set[str]:
        ifs = (node for node in ast.walk(self._tree) if isinstance(node, ast.If))
        tests = [
            node.test for node in ifs if any(branch and branch[0].lineno == line for branch in (node.body, node.orelse))
        ]
        attributes = {each.value for test in tests for each in ast.walk(test) if isinstance(each, ast.Attribute)}
        modules = {each.id for each in attributes if isinstance(each, ast.Name) and each.id in self._modules()}
        return {name for test in tests for name in names_in(test)} - modules

    def _modules(self) -> set[str]:
        return {(each.asname or each.name) for each in ast.walk(self._tree) if isinstance(each, ast.alias)}


class _TooLarge(Exception):
    """A real call is too large to simulate. It still says what the arguments are."""


def _seed_of(case: Case) -> Seed:
    assert case.program
    integers = {
        name: each.values
        for name, each in case.arrays().items()
        if each.values is not None and "float" not in each.dtype
    }
    return Seed(case.program.setting, integers, is_called=True, is_real=True)
