"""Finds the arguments that select each branch of a program's compile-time `if`s."""

from collections import Counter

from translate.gate.finders.factory import guesses
from translate.gate.finders.factory.building import Branch, Builder, Built
from translate.gate.finders.factory.outline import Seed, Setting
from translate.gate.observation import Trial
from translate.simulators.machine import Goal

_TRIES = 3
_KINDS = {True: "compile-time branch", False: "compile-time `else`"}


class Branches:
    """A branch is a goal once some setting that the source accepts is known to select it."""

    def __init__(self, builder: Builder, plain: Built, first: Built, seed: Seed) -> None:
        """`plain` is the user's `first` setting, made small."""
        self._builder, self._plain, self._seed = builder, plain, seed
        self._witnesses: dict[Branch, tuple[Setting, Built]] = {}  # the changes that select each, and what they make
        self.undefined: Counter[Goal] = (
            Counter()
        )  # how often the source was undefined on all that was tried for a branch
        self._ran: list[Setting] = []
        self._probed: list[Setting] = []
        self._discover({}, plain)
        for branch in first.branches - self._witnesses.keys():
            self._witnesses[branch] = first.setting, first

    def _discover(self, changes: Setting, built: Built) -> None:
        new = sorted(built.branches - self._witnesses.keys())
        self._witnesses |= dict.fromkeys(new, (changes, built))
        flow = self._builder.flow
        for line, answer in new:
            for probe in self._variations(built.setting, flow.behind(flow.conditions.get(line, ()))):
                if (line, not answer) in self._witnesses:
                    break
                if other := self._builder.build(built.setting | probe):
                    self._discover(changes | probe, other)

    def _variations(self, setting: Setting, names: set[str]) -> list[Setting]:
        """Each argument's likeliest first."""
        lists = [guesses.variations(self._builder.flow, setting, name, self._seed) for name in sorted(names)]
        ranked = ((rank, each) for found in lists for rank, each in enumerate(found))
        return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]

    def note(self, built: Built, changes: Setting, trial: Trial) -> None:
        self._discover(changes, built)
        self._ran.append(built.setting)
        trial.reference.goals |= self.goals()

    def goals(self) -> set[Goal]:
        return {(_KINDS[answer], line) for line, answer in self._witnesses}

    def hopeless(self) -> set[Goal]:
        return {goal for goal, tries in self.undefined.items() if tries >= _TRIES}

    def reached(self, built: Built) -> set[Goal]:
        return {(_KINDS[answer], line) for line, answer in built.branches}

    def witness(self, goal: Goal) -> tuple[Setting, Built] | None:
        return next(
            (found for (line, answer), found in self._witnesses.items() if (_KINDS[answer], line) == goal), None
        )

    def next_probe(self, tested: set[str]) -> Setting | None:
        """A change that no case has had yet, of an argument behind these names of the translation's."""
        probe = self.peek_probe(tested)
        if probe:
            self._probed.append(probe)
        return probe

    def peek_probe(self, tested: set[str]) -> Setting | None:
        flow, base = self._builder.flow, self._plain.setting
        names = flow.behind(tested)
        if not all(map(flow.knows, tested)):  # the translation's own name may stand for any argument
            names |= {name for name, value in base.items() if type(value) is not int or flow.has_role(name, "tile")}
        # Where the source tests the same names, its own branches have shown all that they can select.
        if any(flow.conditions.get(line) == tested for line, _ in self._witnesses):
            return None
        for probe in self._variations(base, names):
            is_new = probe not in self._probed and not any(probe.items() <= each.items() for each in self._ran)
            if is_new and self._builder.build(base | probe):
                return probe
        return None
