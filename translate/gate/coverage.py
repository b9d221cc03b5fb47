"""Adds up what the cases have exercised, on both sides."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from translate.gate.case import Outcome, Trial
from translate.simulators.machine import Goal

# A mask's edge is taken to be out of reach once this many ragged cases have run its access and not met it.
_RAGGED_TRIES = 6


@dataclass
class _Tally:
    """One side's goals, and how many cases have reached each."""

    goals: set[Goal] = field(default_factory=set)
    reached: Counter[Goal] = field(default_factory=Counter)

    def unreached(self, goals: set[Goal]) -> list[Goal]:
        return sorted((goal for goal in goals if not self.reached[goal]), key=_by_line)


class Coverage:
    def __init__(self, exempt: Collection[int], ragged_tries: int = _RAGGED_TRIES) -> None:
        """`exempt` are lines of the target: its support code, and branches that its own literals rule out."""
        self.exempt, self._ragged_tries = set(exempt), ragged_tries
        self._source, self._target = _Tally(), _Tally()
        self._read: set[str] = set()
        self._influential: set[str] = set()
        self.undefined: set[Goal] = set()  # compile-time branches in which the source is not defined
        self.evidence = 0

    def add(self, trial: Trial, outcome: Outcome, is_evidence: bool) -> None:
        for tally, side in ((self._source, trial.reference), (self._target, outcome)):
            tally.goals |= side.goals
            if is_evidence:
                tally.reached.update(side.reached)
        self._read |= trial.reads
        self._influential |= trial.depends_on
        self.evidence += is_evidence

    def add_variant(self, outcome: Outcome, is_evidence: bool) -> None:
        """The target again, on a case that has been added, in another form that tuning may pick."""
        if is_evidence:
            self._target.reached.update(outcome.reached)

    def source_gaps(self) -> list[Goal]:
        gaps = self._source.unreached(self._source.goals - self.undefined)
        return [(kind, line) for kind, line in gaps if kind != "mask edge" or self._may_meet_edge(line)]

    def _may_meet_edge(self, line: int) -> bool:
        return self._source.reached["ragged", line] < self._ragged_tries

    def untried_branches(self) -> list[Goal]:
        return self._source.unreached(self.undefined)

    def target_gaps(self) -> list[Goal]:
        gaps = self._target.unreached(self._target.goals)
        return [(kind, line) for kind, line in gaps if line and line not in self.exempt]

    def idle_inputs(self) -> list[str]:
        """Arrays that the source reads, and whose values never showed in its output."""
        return sorted(self._read - self._influential)

    def is_complete(self) -> bool:
        return self.evidence > 0 and not (self.source_gaps() or self.target_gaps() or self.idle_inputs())


def _by_line(goal: Goal) -> tuple[int, str]:
    return goal[1], goal[0]
