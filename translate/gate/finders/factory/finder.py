"""Finds cases for a program that its factories make, until they cover it and its translation."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from translate.core.diagnostics import Diagnostic
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import in_worker, policy
from translate.gate.branches import StaticBranches
from translate.gate.case import Case
from translate.gate.comparison import Difference
from translate.gate.finders.factory.outline import Seed
from translate.gate.finders.factory.patterns import PATTERNS
from translate.gate.finders.launches import LaunchFinder
from translate.gate.finders.refilling import total_bytes
from translate.gate.job import Job
from translate.gate.observation import Trial
from translate.gate.pool import Sides, WorkerPool
from translate.gate.toolkits import modules_for
from translate.source.python_files import syntax_tree
from translate.source.scanning import names_in
from translate.workers import remote
from translate.workers.loading import Subject
from translate.workers.sandbox import Rights
from translate.workers.worker import Answer

_MAX_ATTEMPTS, _PATIENCE = 40, 10  # in all, and in a row with nothing gained
_MOST_MOVED = 2**22  # bytes of a case that is run in other layouts


class FactoryFinder(LaunchFinder["in_worker.FactorySource"]):
    policy = policy.FACTORIES
    _against_conditions: Sequence[tuple[str, Case]] = ()

    @staticmethod
    def dead_lines(job: Job, facts: KernelFacts) -> set[int]:
        text = "\n".join(job.target_lines)
        functions = [node for node in syntax_tree(text).body if isinstance(node, ast.FunctionDef)]
        used = {name for node in functions if node.name == facts.route[0] for name in names_in(node)}
        kernels = {node.name for node in functions if node.name in used and len(node.decorator_list) > 1}
        return StaticBranches(text, kernels).dead_lines()

    @staticmethod
    def modules(job: Job) -> str:
        return f"translate.gate.finders.factory.source {modules_for(job.target.language)}"

    @staticmethod
    def load(pool: WorkerPool, is_source: bool, on_gpu: bool) -> Answer[Any]:
        job, worker = pool.job, pool.start(is_source, on_gpu)
        file, whole = _with_factories(job.source if is_source else job.target, job), bool(job.examples)
        if is_source:
            return remote.create(worker, in_worker.FactorySource, file, pool.verdict.arch, whole, on_gpu)
        return remote.create(worker, in_worker.FactorySide, file, pool.verdict.arch, whole, on_gpu)

    @staticmethod
    def with_real_calls(pool: WorkerPool, sides: Sides[Any, Any]) -> Job:
        """The examples' calls; and for programs that have no real call, those in the file's own code."""
        job = pool.job
        names = {facts.route[-1] for facts in job.kernels}
        job = replace(job, recorded={name: sides.source.recorded(name) + job.recorded.get(name, []) for name in names})
        wanting = [facts for facts in job.kernels if not _calls_of(job, facts.route)]
        if not wanting:
            return job
        job.progress("validate", "looking for the file's own calls")
        worker = pool.start(is_source=True, rights=Rights())
        with contextlib.closing(worker), contextlib.suppress(Failure):  # the gate can still guess
            harvester = remote.create(worker, in_worker.Harvester, _with_factories(job.source, job), pool.verdict.arch)
            return replace(job, seeds=harvester.result().seeds(wanting))
        return job

    @staticmethod
    def conclude_file(pool: WorkerPool) -> None:
        LaunchFinder.conclude_file(pool)
        verdict = pool.verdict
        for name, lacks in dict.fromkeys((each.name, each.source_lacks) for each in verdict.kernels):
            if lacks:
                verdict.unchecked.append(f"The source of {name} was only simulated: {verdict.arch} has no {lacks}.")
        if all(each.source_lacks and not each.timing for each in verdict.kernels):
            verdict.source_ran_on_gpu = False

    def trials(self) -> Iterator[Trial]:
        facts = self.facts
        calls = _calls_of(self.job, facts.route)
        seeds = [_seed_of(case) for case in calls] + self.job.seeds.get(facts.location.line, [])
        self._against_conditions = list(self._find_breaches(seeds))
        if not self.sides.source.start(facts, seeds, self.job.assumptions):
            return
        for case in calls:
            yield from self._replayed(case)
        yield from self._generated()
        for _, line in self.coverage.untried_branches() if self.coverage.is_complete() else ():
            message = f"`{facts.name}` was undefined on every input that took one of the two ways of this branch"
            self.verdict.diagnostics.append(Diagnostic("W412", message, self.job.in_source(line, facts)))

    def _generated(self) -> Iterator[Trial]:
        source = self.sides.source
        fewest = 0  # gaps, after the last attempt that made progress
        last_progress = 0
        for number in range(_MAX_ATTEMPTS):
            is_aimed = number >= len(PATTERNS)
            tested = self._still_to_probe() if is_aimed else set()
            if is_aimed and (self.coverage.is_complete() or number > last_progress + _PATIENCE):
                return
            yield from source.attempt(number, self.coverage.source_gaps(), tested)
            self.coverage.undefined = source.undefined_branches()
            if not self.coverage.shown and number > len(PATTERNS) + 1:
                return
            left = len([*self.coverage.source_gaps(), *self.coverage.target_gaps(), *self.coverage.idle_inputs()])
            if left < fewest or tested or not is_aimed:
                fewest, last_progress = left, number

    def probes(self) -> Iterator[Trial]:
        yield from super().probes()
        small = [case for case in self._plain_cases if total_bytes(case) < _MOST_MOVED]
        if small:
            case = sorted(small, key=total_bytes)[len(small) // 2]
            self.remark = "\n  layouts: strided or misaligned, with offsets past 2^31"
            trial = self._retry(replace(case, is_probe=True))
            yield trial.with_settings(moves_arrays=True, assumed=self.job.assumptions.layouts)
            self.remark = ""

    def breaches(self) -> Iterator[tuple[str, Case]]:
        assumed = self.job.assumptions
        for case in sorted(self._plain_cases, key=total_bytes)[-1:]:
            for word in assumed.layouts:
                yield word, case.with_settings(moves_arrays=True, assumed=assumed.layouts, breaks=word)
        yield from self._against_conditions

    def _find_breaches(self, seeds: list[Seed]) -> Iterator[tuple[str, Case]]:
        """A program's tensors follow from its sizes, so only the source can make a case that breaks a condition."""
        for text in self.job.assumptions.conditions:
            if case := self.sides.source.case_against(self.facts, seeds, text):
                yield text, case

    def _replay(self, case: Case) -> Trial | None:
        return self.sides.source.replay(case)

    def _retry(self, case: Case) -> Trial:
        return self.sides.source.retry(case)

    def cases_for_gpu(self) -> list[Case]:
        calls = (case for case in super().cases_for_gpu() if case.program and case.program.route == self.facts.route)
        return list(map(self.sides.source.runnable, calls))

    def excuses(self, trial: Trial, problem: Difference | Failure) -> bool:
        """The gate may have made up a tile that the translation can decline, or a case that the source cannot build."""
        case = trial.case
        assert case.program
        if case.is_example:
            return False
        if isinstance(problem, Failure):
            if problem.is_source or problem.kind not in ("rejected", "load", "example", "fault"):
                return False
            if case.program.has_odd_tiles and problem.kind == "rejected":
                return True
        return self.sides.source.refuses_only(case)

    def _still_to_probe(self) -> set[str]:
        """The names that select a branch of the translation that has not run. One that nothing selects is let go."""
        if self.coverage.source_gaps() or not self.coverage.shown:
            return set()
        for kind, line in self.coverage.target_gaps():
            if kind not in ("compile-time branch", "load's TMA form"):
                continue
            tested = _tested_for(self.job.target_lines, line)
            if self.sides.source.can_probe(tested):
                return tested
            self.coverage.exempt.add(line)
            message = f"no arguments that `{self.facts.name}` accepts were found to select a branch"
            self.verdict.diagnostics.append(Diagnostic("W412", message + self.job.in_target(line), self.facts.location))
        return set()

    def conclude(self) -> None:
        self.verdict.source_lacks = self.sides.source.lacking()
        if not self.verdict.example_cases:  # examples that are too large to be cases go by the gate's own
            self.verdict.looseness = max(self.coverage.shown.values(), default=0.0)

    def objection(self) -> tuple[str, int]:
        objection, line = self.sides.source.objection()
        return f"no input was found that the source accepts; its last objection was: {objection}", line

    def _realistic(self, budget: int) -> Case:
        return self.sides.source.realistic(budget)

    def for_building(self) -> tuple[list[Case], bool]:
        return self.sides.source.to_build()


def _with_factories(file: Subject, job: Job) -> Subject:
    """What a side has to load is the outermost factories."""
    return replace(file, kernels=tuple(dict.fromkeys(facts.route[0] for facts in job.kernels)))


def _calls_of(job: Job, route: tuple[str, ...]) -> list[Case]:
    return [case for case in job.recorded.get(route[-1], ()) if case.program and case.program.route == route]


def _seed_of(case: Case) -> Seed:
    assert case.program
    integers = {name: values for name, values in case.inputs().items() if "float" not in values.dtype.name}
    return Seed(case.program.setting, integers, is_called=True, is_real=True)


def _tested_for(lines: list[str], line: int) -> set[str]:
    """The names in the test of the `if` whose branch starts on this line."""
    nodes = list(ast.walk(syntax_tree("\n".join(lines))))
    ifs = (node for node in nodes if isinstance(node, ast.If))
    tests = [node.test for node in ifs if any(block and block[0].lineno == line for block in (node.body, node.orelse))]
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    owners = {each.value for test in tests for each in ast.walk(test) if isinstance(each, ast.Attribute)}
    modules = {each.id for each in owners if isinstance(each, ast.Name) and each.id in imported}
    return {name for test in tests for name in names_in(test)} - modules
