"""Adds up what the cases have exercised, on both sides."""

from collections import Counter
from collections.abc import Collection

from translate.gate.case import Outcome, Trial
from translate.simulators.machine import Goal

# A mask's edge is taken to be out of reach once this many ragged cases have run its access and not met it.
_RAGGED_TRIES = 6


class Coverage:
    def __init__(self, exempt: Collection[int], ragged_tries: int = _RAGGED_TRIES) -> None:
        """`exempt` are lines of the target: its support code, and arms that its own literals rule out."""
        self.exempt, self._ragged_tries = set(exempt), ragged_tries
        self._goals: tuple[set[Goal], set[Goal]] = set(), set()  # the source's, and the target's
        self._reached: tuple[Counter[Goal], Counter[Goal]] = Counter(), Counter()
        self._read: set[str] = set()
        self._influential: set[str] = set()
        self.undefined: set[Goal] = set()  # compile-time arms in which the source is not defined
        self.evidence = 0

    def add(self, trial: Trial, outcome: Outcome, is_evidence: bool) -> None:
        for goals, reached, side in zip(self._goals, self._reached, (trial.reference, outcome), strict=True):
            goals |= side.goals
            reached.update(side.reached if is_evidence else ())
        self._read |= trial.reads
        self._influential |= trial.depends_on
        self.evidence += is_evidence

    def add_variant(self, outcome: Outcome, is_evidence: bool) -> None:
        """The target again, on a case that has been added, in another form that tuning may pick."""
        self._reached[1].update(outcome.reached if is_evidence else ())

    def source_gaps(self) -> list[Goal]:
        reached = self._reached[0]
        gaps = [goal for goal in self._goals[0] - self.undefined if not reached[goal]]
        tries = self._ragged_tries
        return sorted((g for g in gaps if g[0] != "mask edge" or reached["ragged", g[1]] < tries), key=_by_line)

    def untried_arms(self) -> list[Goal]:
        return sorted((goal for goal in self.undefined if not self._reached[0][goal]), key=_by_line)

    def target_gaps(self) -> list[Goal]:
        gaps = (goal for goal in self._goals[1] if not self._reached[1][goal])
        return sorted((goal for goal in gaps if goal[1] and goal[1] not in self.exempt), key=_by_line)

    def idle_inputs(self) -> list[str]:
        """Arrays that the source reads, and whose values never showed in its output."""
        return sorted(self._read - self._influential)

    def is_complete(self) -> bool:
        return self.evidence > 0 and not (self.source_gaps() or self.target_gaps() or self.idle_inputs())


def _by_line(goal: Goal) -> tuple[int, str]:
    return goal[1], goal[0]
