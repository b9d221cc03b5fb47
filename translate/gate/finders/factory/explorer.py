"""Searches for small cases on which a program is defined. The same program always gets the same cases."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, replace

from translate.gate import simulation
from translate.gate.case import Case
from translate.gate.compare import SIMULATED, Expectation
from translate.gate.finders.factory import guesses
from translate.gate.finders.factory.branches import Branches
from translate.gate.finders.factory.building import Builder, Built
from translate.gate.finders.factory.filling import STRAYS, Filler, Fills
from translate.gate.finders.factory.outline import PADDING, Seed, Setting
from translate.gate.finders.factory.patterns import PATTERNS
from translate.gate.finders.factory.sizing import Sizes, shrunk_together
from translate.gate.observation import Trial
from translate.gate.toolkits import Mode
from translate.simulators.machine import Goal
from translate.simulators.memory import Fault

BUDGET, LIMIT = 1500, 40_000  # of an outline's cost: what a case aims at, and what it may take if it cannot be less
_SAMPLED_ABOVE = 10 * BUDGET
_TRIES, _FIRST_TRIES, _REPAIRS = 3, 8, 16
_GENTLER = ("small", "positive", "negative", "normal")  # for values that overflow, or leave a function's domain
_LARGEST_TIMED = 2**31


@dataclass(frozen=True)
class _Past:
    """An attempt that gave a case."""

    changes: Setting
    built: Built
    goals: set[Goal]


@dataclass(frozen=True)
class _Way:
    """How a line was made to run."""

    changes: Setting
    fills: Fills
    effort: int


class Explorer:
    def __init__(
        self, simulator: simulation.Simulator, builder: Builder, start: tuple[Built, Seed], seeds: list[Seed]
    ) -> None:
        self.first, seed = start
        self._seeds = seeds
        others = [each.setting for each in seeds if each is not seed]
        seen = {name: [each[name] for each in others if name in each] for name in self.first.setting}
        choices = {name: [*values, *seed.choices.get(name, ())] for name, values in seen.items()}
        self._seed = replace(seed, choices=choices)
        self._simulator, self.builder = simulator, builder
        self._dice = random.Random(0)
        self._sizes = Sizes(builder, self.first)
        self._filler = Filler(self.first.program.route[-1], builder.flow.functions[-1].lineno, self._seed)
        self._plain = self._sizes.sized({}, "exact", self._dice, BUDGET) or self.first
        if self.is_too_large():
            self._plain = shrunk_together(builder, self._plain, BUDGET)
            self._sizes = self._sizes if self.is_too_large() else Sizes(builder, self._plain)
        self.branches = Branches(builder, self._plain, self.first, self._seed)
        self._good: Fills = {}  # the last that gave evidence
        self._floats = ""  # likewise
        self._history: list[_Past] = []
        self._ways: dict[int, _Way] = {}  # the first that ran each line
        self._influential: set[str] = set()
        self._scratch: set[str] = set()
        self._cases = 0

    def is_too_large(self) -> bool:
        return not _blocks_to_run(self._plain)

    def attempt(self, number: int, gaps: list[Goal], tested: set[str]) -> list[Trial]:
        """The first attempts try the patterns. Later ones aim at the gaps, or at branches that test these names."""
        if number < len(PATTERNS):
            pattern = PATTERNS[number]
            if number == 1 and not self._history:
                self._repair()
            return self._run(self._themed(pattern.changes), pattern.sizes, pattern.fills, padding=pattern.padding)
        if number == len(PATTERNS) + 2 and not tested and self.first.outline.cost <= _SAMPLED_ABOVE:
            return self._run({}, "exact", ("normal",), self.first)  # its sizes may be tied to constants of the file
        return self._aim(number, gaps, tested)

    def _aim(self, number: int, gaps: list[Goal], tested: set[str]) -> list[Trial]:
        """Tries for one of the gaps, mostly with the changes of an earlier case that had it as a goal."""
        gap = self._dice.choice(gaps or [("", 0)])
        kind = self._dice.choice(("ragged", "ragged", "aligned", "exact"))
        if witness := self.branches.witness(gap):
            return self._take_branch(number, gap, *witness)
        if not gaps and tested and (probe := self.branches.next_probe(tested)):
            return self._run(probe, "ragged", ("normal",))
        if not gaps and number % 2 and (single := self._always_one()):  # the weight of a lone part does not show
            return self._run({self._dice.choice(single): 2}, kind, ("normal",) * 2)
        past = [each for each in self._history if gap in each.goals] or self._history
        earlier = self._dice.choice(past) if past else None
        changes = earlier.changes if earlier else {}
        if not gaps or self._dice.random() < 0.25:
            changes = self._themed("some options, others")
        if gap[0].endswith(" branch") and number % 3 == 0:  # it may be for the padding of a width
            changes = changes | self._themed("odd")
        if gaps and number % 3 == 1 and (others := self._sizes.others):  # a rank or an offset that an index is to equal
            zero = {others[number // 3 % len(others)]: 0}
            changes = zero if self.builder.build(self._plain.setting | zero) else changes
        may_stray = bool(number % 3 and gaps and self._filler.choices(self._plain))
        if gap[0] == "mask edge" and (gap[1] in self._ways or not may_stray):
            way = self._ways.get(gap[1], _Way(changes, {}, 1)) if number % 3 else _Way(changes, {}, 3)
            self._good |= way.fills
            return self._run(way.changes, "ragged", ("normal",) * 2, effort=way.effort)
        fills = self._dice.choices(("normal", "normal", "ties", "small", "offset", "negative"), k=3)
        if may_stray and (gap[0].endswith(" branch") or gap[1] not in self._ways):
            fills = [fills[0], *["strays"] * 4]
        kept = None
        if earlier and earlier.built.setting.items() >= changes.items() and number % 2:
            kept = earlier.built
        return self._run(changes, kind, fills, kept, effort=self._dice.choice((1, 1, 3)))

    def _always_one(self) -> list[str]:
        """The sizes that every case so far has shrunk to 1, to stay in budget."""
        return [name for name in self._sizes.units if all(each.built.setting[name] == 1 for each in self._history)]

    def _take_branch(self, number: int, branch: Goal, changes: Setting, built: Built) -> list[Trial]:
        """Runs a setting that selects a compile-time branch, at ragged sizes if those select it too."""
        sized = self._sizes.sized(changes, "ragged", self._dice, BUDGET) if number % 3 else None
        if sized and branch in self.branches.reached(sized):
            built = sized
        trials = self._run(changes, "ragged", ("normal",) * 2, built)
        if not trials and _blocks_to_run(built):
            self.branches.undefined[branch] += 1
        return trials

    def _repair(self) -> None:
        """If the source is undefined on the user's tiles and switches, goes on from the nearest that will do."""
        flow, base = self.builder.flow, self._sizes.base.setting
        objection = self.builder.objection  # to the user's own setting, which is the one to report
        changes = [{}, *({name: base[name] // 2} for name in self._sizes.knobs if base[name] >= 32)]
        changes += [{name: 2 * base[name]} for name in self._sizes.widths]
        changes += [{name: base[name] // 8} for name in self._sizes.widths if base[name] >= 32]
        changes += [{name: 1} for name in self._sizes.widths]
        changes += [each for name in base for each in guesses.options(flow, base, name, self._seed)]
        for change in changes[:_REPAIRS]:
            built = self._sizes.sized(change, "exact", self._dice, BUDGET)
            if built and _blocks_to_run(built) and self._trial(built, "normal", 1 if change else _FIRST_TRIES):
                if change:
                    self._sizes.base = self.builder.build(base | change) or built
                    self._plain = built
                    self.branches = Branches(self.builder, built, self.first, self._seed)
                return
        self.builder.objection = objection

    def _themed(self, wanted: str) -> Setting:
        """As many changes of those kinds as the source accepts together."""
        flow, base, dice = self.builder.flow, self._plain.setting, self._dice
        groups: list[list[Setting]] = []  # of each, the first that is accepted
        if "options" in wanted:
            names = [name for name in base if "some" not in wanted or dice.random() < 0.5]
            groups += [
                dice.sample(found, len(found))
                for name in names
                if (found := guesses.options(flow, base, name, self._seed))
            ]
        if "dtypes" in wanted:
            groups += [[each for name in base for each in guesses.other_dtypes(base, name, self._seed)]]
        if "tiles" in wanted:
            groups += [self._sizes.other_tiles(dice)]
        if "widths" in wanted:
            groups += [self._sizes.other_widths(dice)]
        if "odd" in wanted:
            groups += [[{name: base[name] - 3}] for name in self._sizes.widths if base[name] > 8]
        if "others" in wanted:
            groups += [
                [{name: n} for n in dice.sample((1, 2, 3) if base[name] < 8 else (32, 64, 128), 3)]
                for name in self._sizes.others
            ]
            groups += [[change] for change in guesses.other_floats(flow, base)]
        changes: Setting = {}
        for group in groups:
            changes |= next((each for each in group[:3] if self.builder.build(base | changes | each)), {})
        return changes

    def _run(
        self,
        changes: Setting,
        kind: str,
        fills: Iterable[str],
        built: Built | None = None,
        padding: int = 0,
        effort: int = 1,
    ) -> list[Trial]:
        built = built or self._sizes.sized(changes | {PADDING: padding}, kind, self._dice, effort * BUDGET)
        if not built:
            return []
        if not _blocks_to_run(built):
            self.builder.objection = "its smallest case is too large to simulate", 0
            return []
        trials: list[Trial] = []
        for fill in fills:
            patience = _TRIES if self._floats else _FIRST_TRIES
            trial = self._trial(built, fill, 2 if kind == "short" else patience)
            # A source may be undefined at a ragged edge.
            for name in () if trial or trials else self._sizes.ragged_in(built):
                built = self._sizes.less_ragged(built, name) or built
                if trial := self._trial(built, fill, 2):
                    break
            if not trial and fill == "strays":
                continue
            if not trial:
                break
            self.branches.note(built, changes, trial)
            trials.append(trial)
            ran = {line for _, line in trial.reference.reached}
            self._ways = dict.fromkeys(ran, _Way(changes, dict(self._good), effort)) | self._ways
            if kind in ("ragged", "aligned"):
                trial.reference.reached |= {("ragged", line) for line in ran}
            if built.outline.cost > 4 * effort * BUDGET and len(self._history) % 2 == 0:
                break
        if trials:
            self._history.append(_Past(changes, built, trials[0].reference.goals))
        return trials

    def _trial(self, built: Built, fill: str, most: int) -> Trial | None:
        """Tries other values while the source is undefined on these, or makes nothing of them that can be compared."""
        found, has_raced = None, False
        choices = self._filler.choices(built)
        floats = (self._floats or "normal") if fill in ("normal", "strays") else fill
        for tries in range(most):
            integers = {name: self._integers(name, fills, tries) for name, fills in choices.items()}
            signed = [name for name in choices if built.outline.parameters[name].dtype.startswith("int")]
            if has_raced and tries % 2:  # the indices may say where to write
                integers |= {name: "once" if built.accesses.uses[name].indexes else "ones" for name in signed}
            strays = self._dice.sample(signed, min(len(signed), 1 + tries % 2)) if fill == "strays" else []
            integers |= {name: self._dice.choice(STRAYS) for name in strays}
            self._cases += 1
            try:
                trial = self.trial(built, self._filler.case(built, floats, integers, self._cases))
            except Fault as fault:
                self.builder.objection = fault.message, fault.line
                has_raced = fault.kind == "race"
                if (not choices and (tries or fault.kind != "overflow")) or fault.kind in ("steps", "waits"):
                    break
                floats = "small" if fault.kind == "overflow" else floats
                continue
            found = trial
            if Expectation(trial, SIMULATED).is_evidence(0):
                self._good |= {name: each for name, each in integers.items() if name not in strays}
                self._floats = self._floats or floats
                return simulation.with_influence(
                    self._simulator, built.kernel, trial, self._influential, _mode(trial.case)
                )
            if fill not in ("normal", "strays") and self._floats:
                break
            floats = _GENTLER[tries % len(_GENTLER)] if not choices or tries % 2 else floats
        return found

    def _integers(self, name: str, fills: list[str], tries: int) -> str:
        usual = self._good[name] if self._good.get(name) in (*fills, "once", "ones") else fills[0]
        strays = 0.5  # the chance of another fill than the usual
        if not tries:
            strays = 0.4 if self._history else 0.0
        elif self._floats and tries % 2:
            strays = 0.0
        return self._dice.choice(fills[: self._dice.choice((3, 9))]) if self._dice.random() < strays else usual

    def trial(self, built: Built, case: Case) -> Trial:
        assert case.program
        known = {size for tile in self.first.outline.tiles for size in tile}
        is_odd = any(size & (size - 1) and size not in known for tile in built.outline.tiles for size in tile)
        case = replace(case, program=replace(case.program, has_odd_tiles=is_odd and not case.is_example))
        case = replace(case, blocks=_blocks_to_run(built))
        found = simulation.trial(self._simulator, built.kernel, case, _mode(case))
        found.reference.goals |= self.branches.goals()
        found.reference.reached |= self.branches.reached(built)
        if found.reads & {*built.program.returns}:  # on a GPU they would hold anything
            found.case = replace(case, is_real=False)
            found.reads -= {*built.program.returns}
        if len(built.outline.grids) > 1:  # one launch's scratch for the next, of which the old values do not matter
            self._scratch |= found.reference.writers.keys()
            found.reads -= self._scratch
        return found

    def runnable(self, call: Case) -> tuple[Built, Case]:
        """A real call, as a case that either side can run."""
        assert call.program
        built = self.builder.require(self.builder.complete(Seed(call.program.setting)))
        case = self._filler.case(built, "normal", {}, 0, call.arguments)
        return built, replace(case, is_example=True, is_real=call.is_real)

    def replay(self, call: Case) -> Trial | None:
        """A real call, unless it is too large."""
        if any(each.values is None for each in call.arrays().values()):
            return None
        built, case = self.runnable(call)
        if not _blocks_to_run(built):
            return None
        found = self.trial(built, case)
        return simulation.with_influence(self._simulator, built.kernel, found, self._influential, _mode(found.case))

    def realistic(self, elements: int) -> list[Case]:
        """Cases with no float values: the user's calls, grown to that size if the gate found them; and a small one."""
        made = [self.builder.build(self.builder.complete(seed)) for seed in self._seeds if seed.is_real]
        largest = max(filter(None, made), key=lambda built: built.outline.work, default=None)
        if largest is None:
            is_guessed = not self._seed.setting.keys() >= self._sizes.units.keys()
            start = self._plain if is_guessed or self.first.outline.elements > _LARGEST_TIMED else self.first
            largest = self._sizes.grown(start, elements or (2**24 if is_guessed else 0))
        cases = []
        for built in (largest, self._plain):
            choices = self._filler.choices(built) if elements else {}
            integers = {
                name: fills[0] if fills[0] == "seen" else self._good.get(name, fills[0])
                for name, fills in choices.items()
            }
            cases.append(self._filler.case(built, "", integers, 0))
        return cases


def _blocks_to_run(built: Built) -> int:
    """All; or a sample of a lone launch that cannot be made small; or none, if even that is too much."""
    outline = built.outline
    blocks = max(outline.grids, default=1)
    if len(outline.grids) == 1 and outline.work > _SAMPLED_ABOVE:
        sample = min(max(int(blocks * BUDGET / outline.work), 4), blocks)
        cost = outline.cost - outline.work * (1 - sample / blocks)
        return sample if cost <= LIMIT else 0
    return 10**9 if outline.cost <= LIMIT else 0


def _mode(case: Case) -> Mode:
    return Mode(blocks=case.blocks)
