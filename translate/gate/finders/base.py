"""What the gate's one loop asks of a way of finding cases."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Generic

from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import in_worker
from translate.gate.assumed_layouts import broken_by
from translate.gate.case import Case
from translate.gate.compare import ON_GPU, Expectation
from translate.gate.comparison import Comparison, Difference
from translate.gate.coverage import Coverage
from translate.gate.job import Job, KernelVerdict
from translate.gate.machine_code import Binary
from translate.gate.observation import CallLog, Observation, Prepared, Trial
from translate.gate.policy import Policy
from translate.gate.pool import Sides, Source, Target, WorkerPool
from translate.gate.samples import Sample, sample_of
from translate.gate.values import NOT_FINITE

_MOST_SAMPLES = 48


@dataclass(frozen=True)
class Workload:
    """Something to time."""

    case: Case | None  # None for the examples' largest launch, which only the workers hold
    enough_us: float = 0.0  # if the source takes less, a larger one is tried
    least_us: float = 0.0  # if it takes less, and there is no larger one, nothing is timed


class CaseFinder(ABC, Generic[Source, Target]):
    def __init__(
        self,
        pool: WorkerPool,
        job: Job,
        facts: KernelFacts,
        sides: Sides[Source, Target],
        policy: Policy,
        exempt: Collection[int],
    ) -> None:
        self.pool, self.facts, self.sides = pool, facts, sides
        self.comparison = Comparison(job, facts, policy, sides, exempt)
        self.remark = ""  # on the inputs, where a case alone does not say all of them

    @property
    def job(self) -> Job:
        return self.comparison.job

    @property
    def coverage(self) -> Coverage:
        return self.comparison.coverage

    @property
    def verdict(self) -> KernelVerdict:
        return self.comparison.verdict

    # Validation

    @abstractmethod
    def trials(self) -> Iterator[Trial]:
        """Each is checked before the next is asked for, so later ones can aim at what is not covered."""

    @abstractmethod
    def probes(self) -> Iterator[Trial]:
        """Extreme values and other arguments, for sides that have agreed so far. They add nothing to coverage."""

    def is_assumed(self, trial: Trial) -> bool:
        """Whether the user's assumptions allow a case. A real call is checked in any event."""
        assumed, case = self.job.assumptions, trial.case
        if case.is_example:
            return True
        if any(assumed.answers(case.sizes()).values()) or (assumed.is_contiguous and assumed.is_aligned):
            self.coverage.needs_edges = False
        if assumed.is_finite and (case.call.fill in NOT_FINITE if case.call else not case.is_finite()):
            return False
        return self.allows(case)

    def allows(self, case: Case) -> bool:
        """By its sizes and layouts. A host function's call is laid out later, by the side that runs it."""
        assumed = self.job.assumptions
        arrays = () if case.call else case.arrays().values()
        return assumed.allow(case.sizes()) and not any(broken_by(array, assumed) for array in arrays)

    def breaches(self) -> Iterator[tuple[str, Case]]:
        """Assumptions that the target has to check, each with a case that breaks it."""
        return iter(())

    def note(self, expectation: Expectation, found: Observation) -> None:
        """Hears of each trial on which the sides agreed."""
        return None

    def keep_sample(self, trial: Trial, found: Observation) -> None:
        if self.remark or len(self.verdict.samples) >= _MOST_SAMPLES:
            return
        sample = sample_of(self.comparison.expectation(trial, ON_GPU), found, self.job.tolerance)
        if sample and (sample := self.completed(sample)):
            self.verdict.samples.append(sample)

    def completed(self, sample: Sample) -> Sample | None:
        """With all else that a test needs to make the call. None if it cannot."""
        return sample

    def with_leeway(self, trial: Trial) -> Trial | None:
        """The trial with more right answers, if it may have any. They are dear, so only a difference asks for them."""
        return None

    def excuses(self, trial: Trial, problem: Difference | Failure) -> bool:
        """Whether the case was unfair to the target. It then counts for nothing."""
        return False

    def likely_cause(self, difference: Difference) -> str:
        return ""

    def smaller(self, difference: Difference) -> Difference:
        return difference

    def objection(self) -> tuple[str, int]:
        """Why there was no case at all, with a line of the source."""
        return "no input was found that the source accepts", 0

    @abstractmethod
    def advice(self) -> str:
        """For a check that is inconclusive."""

    def cases_for_gpu(self) -> list[Case]:
        """Those on which the source is known to be defined, though it cannot be simulated."""
        return []

    # The benchmark

    @abstractmethod
    def for_building(self) -> tuple[list[Case], bool]:
        """Cases to compile, of which the first that fits counts; and whether the source may use tensor cores."""

    def build(self, case: Case) -> CallLog:
        """Compiles the target for one of those cases."""
        return self.sides.target.build(case)

    def inspect_build(self, built: CallLog) -> None:
        """Raises a Refusal if the target does something at real sizes that no case has checked."""
        return None

    @abstractmethod
    def source_binary(self, case: Case) -> Binary | None:
        """None if its compiler rejects the case."""

    @abstractmethod
    def for_timing(self) -> Iterator[Workload]: ...

    def other_real_sizes(self) -> list[Case]:
        """Calls that are not timed, and that the target is to keep the winners of its tuning for."""
        return []

    def timed_side(self, is_source: bool) -> "in_worker.Side | None":
        return self.sides.real_source if is_source else self.sides.real_target

    def inspect_results(self, source: Prepared, target: Prepared) -> None:
        """Raises a Refusal if the calls that are timed give different results."""
        return None

    def inspect_timing(self, source: "in_worker.Side", target: "in_worker.Side") -> None:
        """Raises a Refusal if the target's time was not honestly come by."""
        return None

    def conclude(self) -> None:
        """Adds to the file's verdict, once the unit has passed."""
        return None


AnyFinder = CaseFinder[Any, Any]
