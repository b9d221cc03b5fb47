"""Adds up what the cases have exercised, on both sides."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from translate.gate.compare import Expectation
from translate.gate.observation import Observation, Trial
from translate.gate.policy import Policy
from translate.simulators.machine import Goal


@dataclass
class _Tally:
    """Some code's goals, and how many cases have reached each."""

    goals: set[Goal] = field(default_factory=set)
    reached: Counter[Goal] = field(default_factory=Counter)

    def add(self, goals: set[Goal], reached: set[Goal], is_evidence: bool) -> None:
        self.goals |= goals
        if is_evidence:
            self.reached.update(reached)

    def unreached(self, goals: set[Goal]) -> list[Goal]:
        return sorted((goal for goal in goals if not self.reached[goal]), key=_by_line)


class Coverage:
    def __init__(self, policy: Policy, exempt: Collection[int]) -> None:
        """`exempt` are lines of the target: its support code, and branches that its own literals rule out."""
        self._policy, self.exempt = policy, set(exempt)
        self._source = _Tally()
        self._target = defaultdict[str, _Tally](_Tally)  # a host function's kernels are told apart by name
        self._wanted: set[str] = set()  # the results that need evidence
        self._influential: set[str] = set()
        self.needs_edges = True  # unless the user's conditions on sizes may rule them out
        self.read: set[str] = set()
        self.shown: dict[str, float] = {}  # the results that have evidence, each with its largest looseness
        self.undefined: set[Goal] = set()  # compile-time branches in which the source is not defined
        self.dead: set[Goal] = set()  # and those that its own literals rule out
        self.source_exits: set[Goal] = set()  # branches that only return
        # A translation adds those to spare idle blocks their work, and a kernel may have no such blocks.
        self.target_exits: set[Goal] = set()

    def add(self, expectation: Expectation, found: Observation, target_file: str) -> None:
        trial, shown = expectation.trial, self._policy.evidence(expectation)
        # Where the source waits before it writes anything, a target that went on would have shown itself.
        is_evidence = bool(shown or (trial.case.contended and not expectation.changed))
        self._source.add(trial.reference.goals, trial.reference.reached, is_evidence)
        self._target[""].add(found.goals, found.reached, is_evidence)
        if not expectation.changed:  # likewise where the source returns before it writes anything
            self._source.add(set(), trial.reference.reached & self.source_exits, True)
        for launch in found.log.launches:
            if launch.file == target_file:
                self._target[launch.name].add(launch.goals, launch.reached, is_evidence)
        self.read |= trial.reads
        self._influential |= trial.depends_on
        if self._policy.needs_each_result:
            # A weight's gradient may be zero by construction, as before a norm. It is compared all the same.
            self._wanted |= {name for name in expectation.changed if not name.startswith("the gradient of self.")}
        if not (trial.case.call and trial.case.call.is_extreme):
            self.shown |= {name: max(looseness, self.shown.get(name, 0.0)) for name, looseness in shown.items()}

    def might_gain_from(self, trial: Trial) -> bool:
        """Whether the source's run is new in some way, or only the target has gaps, of which that run says nothing."""
        found, gaps = trial.reference, self.source_gaps()
        edges = {("ragged", line) for kind, line in gaps if kind == "mask edge"}
        is_new = found.goals - self._source.goals or found.reached & {*gaps, *edges}
        return bool(
            is_new or not self.shown or trial.depends_on - self._influential or (self.target_gaps() and not gaps)
        )

    def add_variant(self, expectation: Expectation, found: Observation) -> None:
        """The target again, on a case that has been added, in another form that tuning may pick."""
        self._target[""].add(set(), found.reached, bool(self._policy.evidence(expectation)))

    def forget_results(self) -> None:
        """Other launches are about to make results of the same names."""
        self._wanted, self.shown = set(), {}

    def unshown_results(self) -> list[str]:
        return sorted(self._wanted - self.shown.keys())

    def source_gaps(self) -> list[Goal]:
        gaps = self._source.unreached(self._source.goals - self.undefined - self.dead)
        return [(kind, line) for kind, line in gaps if kind != "mask edge" or self._may_meet_edge(line)]

    def _may_meet_edge(self, line: int) -> bool:
        return self.needs_edges and self._source.reached["ragged", line] < self._policy.ragged_tries

    def untried_branches(self) -> list[Goal]:
        return self._source.unreached(self.undefined)

    def target_gaps(self) -> list[Goal]:
        kinds = self._policy.target_goals
        gaps = {goal for tally in self._target.values() for goal in tally.unreached(tally.goals - self.target_exits)}
        required = (goal for goal in gaps if kinds is None or goal[0] in kinds)
        return sorted(((kind, line) for kind, line in required if line and line not in self.exempt), key=_by_line)

    def idle_inputs(self) -> list[str]:
        """Arrays that the source reads, and whose values never showed in its output."""
        return sorted(self.read - self._influential)

    def is_complete(self) -> bool:
        gaps = self.unshown_results() or self.source_gaps() or self.target_gaps() or self.idle_inputs()
        return bool(self.shown) and not gaps


def _by_line(goal: Goal) -> tuple[int, str]:
    return goal[1], goal[0]
