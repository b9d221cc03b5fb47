"""Finds cases for a kernel of a Triton source, until they cover it and its translation."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from translate.core.diagnostics import Diagnostic
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import in_worker, policy
from translate.gate.branches import StaticBranches, exits
from translate.gate.case import Case, has_room_for_huge_strides
from translate.gate.compare import Expectation
from translate.gate.comparison import Difference
from translate.gate.finders.base import Workload
from translate.gate.finders.host_calls import stage
from translate.gate.finders.kernel.finder import KernelFinder
from translate.gate.finders.launches import ENOUGH_US, TOO_SMALL_US, LaunchFinder
from translate.gate.finders.pointer import idle, indices, landmarks, retyping, stale
from translate.gate.finders.pointer.recipes import PATTERNS
from translate.gate.finders.refilling import with_floats
from translate.gate.job import Job
from translate.gate.observation import Observation, Trial
from translate.gate.pool import Sides, WorkerPool
from translate.gate.toolkits import modules_for
from translate.simulators.machine import Goal
from translate.workers import remote
from translate.workers.worker import Answer

_TRIES_TO_ALIAS = _SIGNED_CASES = 2
_MOST_NEW_CODE = 4
_MOST_IDLE, _IDLE_PROBES = 12, 3
_BRANCHES = ("true branch", "false branch")


class PointerFinder(KernelFinder):
    policy = policy.POINTERS
    patterns, max_attempts, max_pursuits, works_ahead = len(PATTERNS), 26, 24, False
    sides: Sides["in_worker.PointerSource", "in_worker.LaunchSide"]  # type: ignore[assignment]
    _cases_made_idle, _idle_left = 0, _MOST_IDLE
    _may_be_declined: Trial | None = None
    _has_tried_empty_rows = False
    _retyped: Trial | None = None

    def __init__(self, pool: WorkerPool, job: Job, facts: KernelFacts, sides: Sides[Any, Any]) -> None:
        super().__init__(pool, job, facts, sides)
        self._typed: list[retyping.Typed] = []  # the plain cases

    @staticmethod
    def modules(job: Job) -> str:
        return f"translate.gate.finders.pointer.source {stage.MODULES} {modules_for(job.target.language)}"

    @staticmethod
    def load(pool: WorkerPool, is_source: bool, on_gpu: bool) -> Answer[Any]:
        if on_gpu or not is_source:
            return KernelFinder.load(pool, is_source, on_gpu)
        job = pool.job
        return remote.create(
            pool.start(True), in_worker.PointerSource, job.source, pool.verdict.arch, bool(job.examples)
        )

    @staticmethod
    def with_real_calls(pool: WorkerPool, sides: Sides[Any, Any]) -> Job:
        pool.job.progress("validate", "looking for calls of the host code")
        stage.found_calls(pool)  # before the threads that check kernels ask for them
        return pool.job

    def trials(self) -> Iterator[Trial]:
        self._rule_out({})
        self.coverage.source_exits = exits(self.job.source_lines)
        self.coverage.target_exits = exits(self.job.target_lines)
        yield from super().trials()

    def _rule_out(self, flags: dict[str, bool]) -> None:
        """Asks no coverage of what cannot run while the flags have these values."""
        self.coverage.dead = {("compile-time branch", line) for line in self.sides.source.dead_lines(self.facts, flags)}
        self.coverage.exempt |= StaticBranches("\n".join(self.job.target_lines), self.facts.name).dead_lines(flags)

    def _finishing(self) -> Iterator[Trial]:
        source, instance = self.sides.source, self._instance(0)
        for _ in range(_MOST_NEW_CODE):
            if not (trial := source.with_new_code(self._hints, instance)):
                break
            yield trial
        yield from self._pursued()
        for name in self.coverage.idle_inputs():
            yield from filter(None, [source.with_influence_of(self._hints, instance, name)])
        if self._gaps():
            self._excuse_broken_flags()

    def _pursued(self) -> Iterator[Trial]:
        yield from self._with_idle_blocks()
        yield from self._with_empty_rows()
        yield from super()._pursued()

    def _with_empty_rows(self) -> Iterator[Trial]:
        """Once, and only for a branch that the translation alone has."""
        if self._has_tried_empty_rows or self.coverage.source_gaps():
            return
        for case in (each for base in retyping.covering(self._typed) for each in landmarks.with_empty_rows(base)):
            if not any(kind in _BRANCHES for kind, _ in self.coverage.target_gaps()):
                break
            self._has_tried_empty_rows = True
            yield from filter(None, [self._if_accepted(case)])

    def _with_idle_blocks(self) -> Iterator[Trial]:
        """For as long as a branch is left that they may take."""

        def branches() -> list[str]:
            sides = (
                (self.coverage.source_gaps(), self.job.source_lines),
                (self.coverage.target_gaps(), self.job.target_lines),
            )
            return [lines[line - 1] for gaps, lines in sides for kind, line in gaps if kind in _BRANCHES]

        fresh = self._plain_cases[self._cases_made_idle :]
        words = set(re.findall(r"\w+", " ".join(branches())))
        for case in itertools.islice(idle.cases_like(fresh, self.facts, words), _MOST_IDLE):
            if not (branches() and self._idle_left):
                break
            trial = self._if_accepted(case)
            if trial and self.coverage.might_gain_from(trial):
                self._idle_left -= 1
                yield trial
        self._cases_made_idle = len(self._plain_cases)

    def _if_accepted(self, case: Case) -> Trial | None:
        try:
            return self._if_defined(case)
        except Failure as failure:
            if failure.kind != "rejected":  # Triton takes a size of 1 for a constant
                raise
            return None

    def _excuse_broken_flags(self) -> None:
        """A source may have a path that this Triton rejects. No call can take it, in either file."""
        broken = self.sides.source.broken_flags(self._hints, self._instance(0))
        self._rule_out({name: not value for name, (value, _) in broken.items()})
        for name, (value, line) in broken.items():
            message = f"`{self.facts.name}` never compiled with {name}={value}, so that path was not checked"
            self.verdict.diagnostics.append(Diagnostic("W412", message, self.job.in_source(line, self.facts)))

    def _is_worth_running(self, trial: Trial, number: int) -> bool:
        """The target compiles anew for most cases, so those that could add nothing are spared it."""
        return number < self.patterns or self.coverage.might_gain_from(trial)

    def _is_time_to_pursue(self, history: list[list[Goal]]) -> bool:
        """That is likelier to help than more attempts at random."""
        return len(history) == self.patterns or super()._is_time_to_pursue(history)

    def _is_finished(self, attempts: int) -> bool:
        """An idle input is left to a search of its own."""
        return bool(self.coverage.shown) and not self._gaps() and attempts >= self.patterns

    def _explored(self, spare: Iterator[Case]) -> Iterator[Trial]:
        """One launch by the host code comes first, since its numbers suit each other. The others are spare too."""
        found = iter(self._by_host_code(stage.found_calls(self.pool).cases))
        for case in found:
            if trials := list(self._replayed(case)):
                yield from trials
                break
        yield from super()._explored(itertools.chain(spare, found))
        if self._instances and self.verdict.cases:
            yield from self._finishing()

    def _by_host_code(self, launches: dict[str, list[Case]]) -> list[Case]:
        if len(self._instances) != 1 or self._hints is not self.facts:  # they do not say which one was launched
            return []
        return [replace(case, instance=self._instances[0], is_found=True) for case in launches.get(self.facts.name, [])]

    def _replayed(self, case: Case) -> Iterator[Trial]:
        if not case.is_found:
            yield from super()._replayed(case)
        elif (trial := self.sides.source.guessed(self.facts, case)) and self.coverage.might_gain_from(trial):
            yield trial

    def for_building(self) -> tuple[list[Case], bool]:
        """Tiles that the gate made up may fit neither side."""
        cases, has_dot = super().for_building()
        return cases + ([] if self.examples else self._plain_cases[:1]), has_dot

    def for_timing(self) -> Iterator[Workload]:
        if not (self.job.examples or self.real_calls()):
            for case in self._by_host_code(stage.found_calls(self.pool).at_real_sizes):
                if fitted := self.sides.source.fit_to_time(self.facts, case):
                    yield Workload(fitted, ENOUGH_US, TOO_SMALL_US)
        yield from super().for_timing()

    def note(self, expectation: Expectation, found: Observation) -> None:
        """Later probes may start from a case that was given other dtypes."""
        trial, known = expectation.trial, len(self._plain_cases)
        if self._retyped and trial.case is self._retyped.case:
            expectation = expectation.with_trial(replace(trial, case=replace(trial.case, is_probe=False)))
        super().note(expectation, found)
        if len(self._plain_cases) > known:
            self._typed.append(retyping.Typed.of(replace(trial, case=self._plain_cases[-1]), found, self._hints))

    def probes(self) -> Iterator[Trial]:
        for case in list(retyping.with_other_dtypes(self._typed)):
            self._retyped = self._if_accepted(case)
            yield from filter(None, [self._retyped])
        yield from LaunchFinder.probes(self)
        yield from filter(None, map(self._if_accepted, self._with_other_values()))
        lines = {str(each.case): each.lines for each in self._typed}
        for instance in (self._instances or self._own_instances())[:1] if has_room_for_huge_strides() else ():
            yield from self.sides.source.far(self._hints, instance, lines)
        yield from self._beyond_limits()
        yield from self._for_launcher()
        empty = (replace(case, is_probe=True) for case in idle.cases_like(self._plain_cases[:1], self.facts, set()))
        yield from filter(None, map(self._if_accepted, itertools.islice(empty, _IDLE_PROBES)))
        for case in self._plain_cases[:_TRIES_TO_ALIAS]:
            if trial := self.sides.source.aliased(case):
                yield trial
                return

    def _with_other_values(self) -> Iterator[Case]:
        yield from indices.cases_like(self._typed, self._hints)
        for case, fill in itertools.product(self._plain_cases[:_SIGNED_CASES], ("negative", "positive")):
            yield with_floats(case, fill)  # a padding of zero then stands out
        yield from (with_floats(case, "normal") for case in retyping.only_with_whole_numbers(self._typed))
        for case in retyping.covering(self._typed):
            yield from landmarks.cases_like(case, self._hints)

    def _for_launcher(self) -> Iterator[Trial]:
        """Short tensors on the same memory. Two calls that differ in little but their constants show a stale kernel."""
        if self.job.target.language != self.job.source.language:
            for case in stale.with_like_arrays(self._plain_cases, self._hints):
                yield from filter(None, [self._if_accepted(replace(case, is_probe=True).with_settings(shortens=True))])

    def _beyond_limits(self) -> Iterator[Trial]:
        for instance in self._instances[:1] if self._hints.conditions.limits else ():
            for trial in self.sides.source.beyond_limits(self._hints, instance):
                self._may_be_declined = trial
                yield trial

    def excuses(self, trial: Trial, problem: Difference | Failure) -> bool:
        """An error at the launch is no wrong result, but the verdict has to tell of it."""
        if trial is not self._may_be_declined or not isinstance(problem, Failure) or problem.kind != "rejected":
            return False
        message = f"the translation of `{self.facts.name}` rejects a call that the source serves: {problem.message}"
        self.verdict.diagnostics.append(Diagnostic("W435", f"{message}\n  inputs: {trial.case}", self.facts.location))
        return True

    @staticmethod
    def conclude_file(pool: WorkerPool) -> None:
        KernelFinder.conclude_file(pool)
        if not any(each.exit_status for kernel in pool.verdict.kernels for each in kernel.diagnostics):
            pool.verdict.diagnostics += stage.compare(pool)
