"""What the finders for kernels and for factories share: their sides, real launches, and the sizes to time."""

import ast
import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from translate.core.diagnostics import Diagnostic
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import in_worker, lost_casts, values
from translate.gate.case import ArrayInput, Case, is_float, map_arrays
from translate.gate.compare import Expectation
from translate.gate.comparison import SMALL_BYTES
from translate.gate.finders import subnormals
from translate.gate.finders.base import CaseFinder, Workload
from translate.gate.finders.refilling import refilled, total_bytes, with_floats
from translate.gate.job import Job, given
from translate.gate.machine_code import Binary
from translate.gate.observation import Observation, Trial
from translate.gate.policy import Policy
from translate.gate.pool import Sides, Source, WorkerPool
from translate.source.python_files import syntax_tree
from translate.workers import remote
from translate.workers.worker import Answer, Worker

ENOUGH_US, TOO_SMALL_US = 100, 20
_SUSPECTS_RETRIED = 2
_BUDGETS = (2**25, 2**28, 2**30)  # of bytes, for inputs that are made to be timed


class LaunchFinder(CaseFinder[Source, "in_worker.LaunchSide"]):
    policy: Policy

    def __init__(self, pool: WorkerPool, job: Job, facts: KernelFacts, sides: Sides[Source, Any]) -> None:
        super().__init__(pool, job, facts, sides, self.policy, {*job.support, *self.dead_lines(job, facts)})
        self.examples: list[Case] = []  # the real launches that were checked
        self._plain_cases: list[Case] = []  # of the gate's own, those that were evidence
        self._rounded_differently: list[Case] = []
        self._flushable: list[subnormals.Flushable] = []

    @staticmethod
    @abstractmethod
    def dead_lines(job: Job, facts: KernelFacts) -> set[int]:
        """The target's lines that its own literals rule out."""

    @staticmethod
    @abstractmethod
    def modules(job: Job) -> str:
        """What its workers should have loaded."""

    @staticmethod
    @abstractmethod
    def load(pool: WorkerPool, is_source: bool, on_gpu: bool) -> Answer[Any]:
        """Starts a worker, and has it load a side."""

    @classmethod
    def start(cls, pool: WorkerPool) -> Sides[Source, "in_worker.LaunchSide"]:
        verdict = pool.verdict
        source, target = cls.load(pool, True, False), cls.load(pool, False, False)
        if not verdict.gpu:
            return Sides(source.result(), target.result())
        real_source, real_target = cls.load(pool, True, True), cls.load(pool, False, True)
        sides = Sides(source.result(), target.result(), None, real_target.result())
        try:
            real_source.result().try_toolkit()
        except Failure as failure:
            message = (
                f"the source cannot run on this GPU, so it was simulated, and nothing was timed: {failure.message}"
            )
            verdict.diagnostics = [Diagnostic("W404", message, pool.job.in_source(0))]
            return sides
        sides.real_source = real_source.result()
        verdict.source_ran_on_gpu = True
        return sides

    @staticmethod
    def with_real_calls(pool: WorkerPool, sides: Sides[Any, Any]) -> Job:
        """The job, with what the user's own code says of its units' arguments."""
        return pool.job

    @staticmethod
    def conclude_file(pool: WorkerPool) -> None:
        """Adds to the file's verdict what holds for all of its units."""
        if pool.job.assumptions.is_contiguous:  # only gaps give a small array such offsets
            pool.verdict.unchecked.append("Offsets past 2^31 not checked.")

    def every_side(self) -> list[Any]:
        return [side for side in vars(self.sides).values() if side]

    def stop_if_spoilt(self) -> bool:
        """A crash, or a fault on the GPU, leaves a worker useless to the next unit."""
        workers: list[Worker] = list(map(remote.worker_of, self.every_side()))
        kinds = {worker.failure.kind for worker in workers if worker.failure}
        codes = {each.code for each in self.verdict.diagnostics}
        may_have_faulted = self.sides.real_target and ("fault" in kinds or codes & {"G202", "G205"})
        if not ("worker" in kinds or "G207" in codes or may_have_faulted):
            return False
        for worker in workers:
            worker.kill()
        return True

    @abstractmethod
    def _replay(self, case: Case) -> Trial | None:
        """What the source makes of a real launch. None if that is too large to simulate."""

    def _replayed(self, case: Case) -> Iterator[Trial]:
        try:
            with given(case):
                trial = self._replay(case)
        except Failure as failure:
            if failure.kind != "fault":
                raise
            message = f"a real launch of `{self.facts.name}` proves nothing: {failure.message}"
            self.verdict.diagnostics.append(Diagnostic("W403", message, self.job.in_source(failure.line, self.facts)))
            return
        if trial:
            yield trial
            self.examples.append(case)

    def with_leeway(self, trial: Trial) -> Trial | None:
        source: Any = self.sides.source
        return None if trial.has_leeway else source.with_leeway(trial)

    @abstractmethod
    def _retry(self, case: Case) -> Trial:
        """What the source makes of one of the gate's own cases, with other values."""

    def _holds_data(self, name: str, case: Case) -> bool:
        """Whether an array of integers may hold any, as indices and lengths may not."""
        return False

    def probes(self) -> Iterator[Trial]:
        """Each takes another case's sizes and dtypes, so nothing is compiled."""
        cases = sorted(self._plain_cases, key=total_bytes)[len(self._plain_cases) // 4 :]  # the smallest show little
        floating = [case for case in cases if any(is_float(each.dtype) for each in case.arrays().values())]
        probes = [with_floats(case, fill) for case, fill in zip(itertools.cycle(floating), values.PROBES)]
        for case in cases:
            integers = (name for name, each in case.arrays().items() if "int" in each.dtype)
            if names := [name for name in integers if self._holds_data(name, case)]:
                probes.append(_with_any_integers(case, names))
                break
        probes += map(_with_fresh_roundings, self._rounded_differently[:_SUSPECTS_RETRIED])
        yield from filter(None, map(self._if_defined, probes))
        yield from subnormals.trials(self._flushable, self.facts, self.policy, self._if_defined)

    def _if_defined(self, probe: Case) -> Trial | None:
        try:
            return self._retry(probe)
        except Failure as failure:
            if failure.kind != "fault":
                raise
            return None

    def note(self, expectation: Expectation, found: Observation) -> None:
        case = expectation.trial.case
        is_plain = not (case.is_example or case.is_probe or case.contended or self.remark)
        if is_plain and case.largest_array() < SMALL_BYTES and expectation.is_evidence(self.job.tolerance):
            self._plain_cases.append(case.with_settings(tunes=False))
            self._flushable += filter(None, [subnormals.Flushable.of(expectation.trial, found)])
            if not self.job.tolerance and lost_casts.moved_elements(expectation.trial, found):
                self._rounded_differently.append(self._plain_cases[-1])
        if expectation.trial.case.is_example:
            self.verdict.looseness = max(self.verdict.looseness, expectation.looseness())

    def real_calls(self) -> list[Case]:
        """Its launches by the examples, and by the --run command."""
        return self.job.recorded.get((self.facts.name, *self.facts.route)[-1], [])

    def advice(self) -> str:
        call = _host_function(self.job.source_lines, (*self.facts.route, self.facts.name)[0])
        job = self.job
        if not (job.examples or job.has_run):
            return f"Add a real call that does, such as --example '{call}', or take your tests' launches with --run."
        if self.verdict.example_cases:
            return "The calls that you gave were checked, and leave the same gap. It takes one with other arguments."
        if self.real_calls():
            return "The calls that you gave are too large to simulate, or undefined. It takes a small, valid one."
        return f"Nothing that you gave launches `{self.facts.name}`. It takes a call such as `{call}`."

    def cases_for_gpu(self) -> list[Case]:
        """Real launches whose inputs are known in full."""
        calls = (case for case in self.real_calls() if case.is_real)
        return [case for case in calls if all(each.values is not None for each in case.arrays().values())]

    def source_binary(self, case: Case) -> Binary | None:
        source: Any = self.sides.source
        try:
            with given(case):
                return Binary.of(source.build(case))
        except Failure as failure:
            if failure.kind != "rejected":  # its back end may reject what its front end took
                raise
            return None

    @abstractmethod
    def _realistic(self, budget: int) -> Case | None:
        """A case with realistic tiles, and arrays of about so many bytes."""

    def for_timing(self) -> Iterator[Workload]:
        """The largest real launch; failing that, the gate's own inputs, scaled until the source takes long enough."""
        recorded = [case for case in self.examples if case.is_real and not self.job.examples]
        largest = max(recorded, key=total_bytes, default=None)
        yield Workload(largest, TOO_SMALL_US if largest else 0, TOO_SMALL_US)
        for budget in _BUDGETS:
            if not (case := self._realistic(budget)):
                return
            yield Workload(case, ENOUGH_US, TOO_SMALL_US)


def _with_fresh_roundings(case: Case) -> Case:
    """Like values with other low bits, on which a difference that came by chance does not come again."""
    random = np.random.default_rng(0)
    other = refilled(case, lambda array: np.asarray(array.values, np.float64) * random.uniform(0.8, 1, array.shape))
    return replace(other, checks_rounding=True)


def _with_any_integers(case: Case, names: list[str]) -> Case:
    random = np.random.default_rng(0)

    def drawn(name: str, array: ArrayInput) -> ArrayInput:
        return replace(array, values=values.any_integers(random, array.shape, array.dtype)) if name in names else array

    return replace(case, arguments=map_arrays(case.arguments, ArrayInput, drawn), is_probe=True)


def _host_function(lines: list[str], kernel: str) -> str:
    """A call of the first function that mentions the kernel, for the user to fill in."""
    tree = syntax_tree("\n".join(lines))
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name != kernel):
        if any(getattr(node, "id", getattr(node, "name", None)) == kernel for node in ast.walk(function)):
            return f"{function.name}({', '.join(f'<{arg.arg}>' for arg in function.args.args)})"
    return "my_function(f16[100, 70])"
