"""Finds cases for a kernel that is launched on a grid, until they cover it and its translation."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from translate.core.assumptions import Assumptions, Sizes
from translate.core.diagnostics import Diagnostic
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import in_worker, policy
from translate.gate.assumed_layouts import as_assumed, breaking, broken_by
from translate.gate.branches import StaticBranches
from translate.gate.case import ArrayInput, Case, has_room_for_huge_strides, map_arrays, packed_strides
from translate.gate.compare import Expectation
from translate.gate.comparison import SMALL_BYTES, Difference
from translate.gate.finders.kernel import closures, settings, shrinking
from translate.gate.finders.kernel.recipes import PATTERNS
from translate.gate.finders.launches import LaunchFinder
from translate.gate.finders.refilling import total_bytes
from translate.gate.job import Job
from translate.gate.observation import Observation, Trial
from translate.gate.pool import Sides, WorkerPool
from translate.gate.toolkits import modules_for
from translate.simulators.machine import Goal
from translate.source.python_files import syntax_tree
from translate.workers import inner_kernels, remote
from translate.workers.worker import Answer

_HOPELESS_AFTER = 12  # attempts with no valid case at all
_STALLED_AFTER = 4  # attempts that leave the same gaps
_FAILURES_IN_A_ROW = 3
_MAX_INSTANCES = 8
_MAX_VARIATIONS = 24  # of the module-level values
_ATTEMPTS_PER_VARIATION = 12
_MIXED_TRIES = 3  # of one case's arrays with another's constants
_RECORDED_ALWAYS = 3  # the rest are replayed only while coverage is short


class KernelFinder(LaunchFinder["in_worker.KernelSource"]):
    policy = policy.KERNELS
    patterns, max_attempts, max_pursuits = len(PATTERNS), 80, 32
    works_ahead = True  # the source looks for the next case while the target runs this one

    def __init__(self, pool: WorkerPool, job: Job, facts: KernelFacts, sides: Sides[Any, Any]) -> None:
        super().__init__(pool, job, facts, sides)
        self._hints = facts  # what the search goes by
        self._instances: list[int] = []
        self._pursuits = 0
        self._last_case = Case(facts.name, 0, (1, 1, 1), {})

    @staticmethod
    def dead_lines(job: Job, facts: KernelFacts) -> set[int]:
        return StaticBranches("\n".join(job.target_lines), facts.name).dead_lines()

    @staticmethod
    def modules(job: Job) -> str:
        return f"translate.gate.finders.kernel.source {modules_for(job.target.language)}"

    @staticmethod
    def load(pool: WorkerPool, is_source: bool, on_gpu: bool) -> Answer[Any]:
        job, worker = pool.job, pool.start(is_source, on_gpu)
        whole = bool(job.examples)  # they need the host code too
        if is_source and not on_gpu:
            return remote.create(worker, in_worker.KernelSource, job.source, pool.verdict.arch, whole)
        file = job.source if is_source else job.target
        return remote.create(worker, in_worker.KernelSide, file, pool.verdict.arch, whole, on_gpu)

    def real_calls(self) -> list[Case]:
        return self.sides.source.recorded(self.facts.name) + super().real_calls()

    def trials(self) -> Iterator[Trial]:
        source, name = self.sides.source, self.facts.name
        source.aim_at("\n".join(self.job.target_lines))
        source.assume(self.job.assumptions)
        recorded = self._with_instances(self.job.recorded.get(name, []))
        own = self._own_instances()
        examples = [case for case in source.recorded(name) if case.instance in own]
        for case in (*examples, *recorded[:_RECORDED_ALWAYS]):
            yield from self._replayed(case)
        self._instances = own[:_MAX_INSTANCES]
        yield from self._explored(iter(recorded[_RECORDED_ALWAYS:]))
        if not self.coverage.is_complete():
            yield from self._with_other_closures()
        if self.facts.settings and self.verdict.cases and not self.coverage.is_complete():
            yield from self._with_other_settings()
        if self.examples:
            self.examples += recorded[-1:]  # the largest, to be timed

    def _own_instances(self) -> list[int]:
        """Several functions may each define a kernel of this name, and one's instances show nothing of another's."""
        lines = sorted(each.location.line for each in self.job.kernels if each.name == self.facts.name)
        starts = self.sides.source.first_lines(self.facts.name)
        definitions = [next((line for line in lines if line >= start), lines[-1]) for start in starts]
        return [instance for instance, line in enumerate(definitions) if line == self.facts.location.line]

    def _explored(self, spare: Iterator[Case]) -> Iterator[Trial]:
        """The gate's own cases; and while coverage is short, the `spare` real launches."""
        history: list[list[Goal]] = []  # the gaps after each attempt
        for count, trial in enumerate(self._generated(), 1):
            if trial and self._is_worth_running(trial, count - 1):
                yield trial
            history.append(self._gaps())
            if count >= self.patterns and self._is_time_to_pursue(history):
                yield from self._pursued()
            is_hopeless = count > _HOPELESS_AFTER and self.verdict.cases == self.verdict.example_cases
            if is_hopeless or self._is_finished(count):
                break
            if count == self.patterns:  # real launches are dear, but likelier to help than more of our own
                yield from self._replayed_until_complete(spare)
        yield from self._replayed_until_complete(spare)

    def _is_worth_running(self, trial: Trial, number: int) -> bool:
        return True

    def _is_time_to_pursue(self, history: list[list[Goal]]) -> bool:
        return _is_stalled(history)

    def _is_finished(self, attempts: int) -> bool:
        return attempts >= self.patterns and self.coverage.is_complete()

    def _inner_kernels(self) -> tuple[list[inner_kernels.InnerKernel], int | None]:
        """The definitions of this name that stand inside other code, and which of them this kernel is."""
        found = inner_kernels.find(syntax_tree("\n".join(self.job.source_lines)), self.facts.name)
        lines = [each.definition.lineno for each in found]
        return found, lines.index(self.facts.location.line) if self.facts.location.line in lines else None

    def _with_other_closures(self) -> Iterator[Trial]:
        """Defines a kernel that stands in a function, with values of the gate's own for that function's variables."""
        found, place = self._inner_kernels()
        if place is None:
            return
        hints = closures.with_open_variables(self.facts, found[place])
        instances = self._instances
        if instances and not any(each.captured for each in hints.parameters):
            return
        self._hints, self._instances, self._pursuits = hints, [place], 0
        yield from self._explored(iter(()))
        if instances:  # the user's own values are the ones to time
            self._hints, self._instances = self.facts, instances

    def _instance(self, number: int) -> int:
        return self._instances[number % len(self._instances)]

    def _generated(self) -> Iterator[Trial | None]:
        if not self._instances:
            return

        def attempt(number: int) -> Answer[Trial | None]:
            return remote.later(self.sides.source.attempt, self._hints, self._instance(number), number)

        ahead = None
        for number in range(self.max_attempts):
            trial = (ahead or attempt(number)).result()
            ahead = attempt(number + 1) if self.works_ahead else None
            yield trial

    def _gaps(self) -> list[Goal]:
        return self.coverage.source_gaps() + self.coverage.target_gaps()

    def _pursued(self) -> Iterator[Trial]:
        """Has the source pursue the gaps, for as long as that changes them."""
        failures = 0
        while self._pursuits < self.max_pursuits and failures < min(len(self._gaps()), _FAILURES_IN_A_ROW):
            before = self._gaps()
            instance = self._instance(self._pursuits)
            self._pursuits += 1
            gaps = self.coverage.source_gaps(), self.coverage.target_gaps()
            if trial := self.sides.source.pursue(self._hints, instance, *gaps):
                yield trial
            failures = failures + 1 if self._gaps() == before else 0

    def _replay(self, case: Case) -> Trial:
        return self.sides.source.replay(self.facts, case)

    def _retry(self, case: Case) -> Trial:
        return self.sides.source.retry(case)

    def probes(self) -> Iterator[Trial]:
        yield from super().probes()
        mixed = (self._with_constants_of(other, case) for case, other in itertools.permutations(self._plain_cases, 2))
        for probe in itertools.islice(filter(None, mixed), _MIXED_TRIES):
            try:
                trial = self._retry(probe)
            except Failure as failure:
                if failure.kind not in ("fault", "rejected"):
                    raise
            else:
                yield trial
                break

    def breaches(self) -> Iterator[tuple[str, Case]]:
        assumed = self.job.assumptions
        seen: set[tuple[str, str]] = set()
        for case in self._plain_cases:  # an optional array is in only some
            for word, (name, array) in itertools.product(assumed.layouts, case.arrays().items()):
                if (word, name) not in seen and broken_by(other := breaking(array, word), assumed):
                    seen.add((word, name))
                    yield word, _with_arrays(case, {name: other})
            for text, sizes in assumed.breaches(case.sizes()):
                if (text, "") not in seen:
                    seen.add((text, ""))
                    yield text, _resized(case, sizes, assumed)

    def _with_constants_of(self, other: Case, case: Case) -> Case | None:
        """The same arrays with smaller tiles, for which a launcher may not reuse what it compiled."""
        kinds = [[(array.dtype, len(array.shape)) for array in each.arrays().values()] for each in (case, other)]
        if kinds[0] != kinds[1] or (case.instance, case.closure) != (other.instance, other.closure):
            return None
        names = [each.name for each in self.facts.parameters if each.kind == "constant" and not each.captured]
        constants = {name: other.arguments[name] for name in names}
        tiles: list[tuple[Any, Any]]
        tiles = [(constants.get(p.name), case.arguments.get(p.name)) for p in self.facts.parameters if p.tile_size]
        changes = [(new, old) for new, old in tiles if type(new) is type(old) is int and new != old]
        if not changes or any(new > old for new, old in changes):
            return None
        return replace(case, arguments=case.arguments | constants, is_probe=True)

    def _holds_data(self, name: str, case: Case) -> bool:
        """Bit operations also mark an array as one of integers, and their operands are narrow or unsigned.

        Where all arrays are integers of one shape, the kernel is taken to compute with them element by element.
        """
        (parameter,) = (each for each in self.facts.parameters if each.name == name.partition("[")[0])
        arrays = case.arrays()
        is_elementwise = all("int" in each.dtype and each.shape == arrays[name].shape for each in arrays.values())
        return is_elementwise or not parameter.integer or arrays[name].dtype not in ("int32", "int64")

    def _replayed_until_complete(self, cases: Iterator[Case]) -> Iterator[Trial]:
        while not self.coverage.is_complete() and (case := next(cases, None)):
            yield from self._replayed(case)

    def _with_instances(self, cases: list[Case]) -> list[Case]:
        """Has every side make the kernels that a function made in the recorded run. Returns this kernel's cases."""
        found, place = self._inner_kernels()
        kept, made = [], set()
        for case in cases:
            if case.closure is None or place is None:
                continue
            if (case.instance if case.instance < len(found) else 0) != place:  # old reproducers count otherwise
                continue
            kept.append(replace(case, instance=place))
            if repr(case.closure) not in made:
                made.add(repr(case.closure))
                for side in self.every_side():
                    side.instantiate(case.kernel, place, case.closure)
        own = self._own_instances()
        return kept + [case for case in cases if case.closure is None and case.instance in own]

    def _with_other_settings(self) -> Iterator[Trial]:
        """Reaches the branches that module-level values rule out, by changing those values on every side."""
        for changes in itertools.islice(settings.variations(self.facts.settings), _MAX_VARIATIONS):
            if self.coverage.is_complete():
                break
            self._configure(changes)
            for number in range(_ATTEMPTS_PER_VARIATION):
                gaps = self._gaps()
                if trial := self.sides.source.attempt(self._hints, self._instance(0), number):
                    yield trial
                is_stuck = number > 1 and gaps == self._gaps()
                if self.coverage.is_complete() or (is_stuck and all(kind != "mask edge" for kind, _ in gaps)):
                    break
        self._configure([])

    def _configure(self, changes: list[settings.Change]) -> None:
        self.remark = f"\n  settings: {', '.join(map(str, changes))}" if changes else ""
        for side in self.every_side():
            side.configure(changes)

    def note(self, expectation: Expectation, found: Observation) -> None:
        super().note(expectation, found)
        case = expectation.trial.case
        if case.largest_array() < SMALL_BYTES and not self.remark:
            self._last_case = case

    def cases_for_gpu(self) -> list[Case]:
        own, (_, place) = self._own_instances(), self._inner_kernels()
        return [case for case in super().cases_for_gpu() if case.instance in (own if case.closure is None else [place])]

    def smaller(self, difference: Difference) -> Difference:
        return shrinking.shrunk(difference, self._replay, self.with_leeway, self.comparison)

    def objection(self) -> tuple[str, int]:
        if not self._instances:
            return "a factory makes it, and nothing that ran called the factory", 0
        objection, line = self.sides.source.objection(self._hints, self._instance(0))
        return f"no input was found that the source accepts; its last objection was: {objection}", line

    def _realistic(self, budget: int) -> Case | None:
        case = self.sides.source.realistic(self._hints, self._instance(0), budget)
        return case if case and self.allows(case) else None

    def for_building(self) -> tuple[list[Case], bool]:
        case = max(self.examples, key=total_bytes, default=None) or self._realistic(0) or self._last_case
        without_values = map_arrays(case.arguments, ArrayInput, lambda _, array: replace(array, values=None))
        return [replace(case, arguments=without_values)], self.facts.has_dot

    @staticmethod
    def conclude_file(pool: WorkerPool) -> None:
        LaunchFinder.conclude_file(pool)
        if not (has_room_for_huge_strides() or pool.job.assumptions.is_contiguous):
            pool.verdict.unchecked.append("Offsets past 2^31 not checked.")
            message = "offsets past 2^31 were not checked, since the address space is limited"
            pool.verdict.diagnostics.append(Diagnostic("W419", message, pool.job.in_source(0)))


def _with_arrays(case: Case, arrays: dict[str, ArrayInput]) -> Case:
    return replace(case, arguments=map_arrays(case.arguments, ArrayInput, lambda name, old: arrays.get(name, old)))


def _resized(case: Case, sizes: Sizes, assumptions: Assumptions) -> Case:
    arrays = {}
    for name, array in case.arrays().items():
        shape = sizes[f"{name}.shape"]
        if isinstance(shape, tuple) and shape != array.shape:
            arrays[name] = as_assumed(ArrayInput(array.dtype, shape, packed_strides(shape), None), assumptions)
    integers = {name: sizes[name] for name in case.arguments.keys() & sizes.keys()}
    return _with_arrays(replace(case, arguments=case.arguments | integers), arrays)


def _is_stalled(history: list[list[Goal]]) -> bool:
    """Whether the last few attempts have all left the same gaps. It is asked after each, and holds only so often."""
    recent = history[-_STALLED_AFTER:]
    return len(history) % _STALLED_AFTER == 0 and all(gaps == history[-1] for gaps in recent)
