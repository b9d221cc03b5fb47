"""Pursues one gap in the coverage that the usual attempts have left.

It climbs from the case that came nearest. Only the source runs on the way, so a step costs far less than a case does.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from translate.core.facts import ParameterFacts
from translate.core.failure import Failure
from translate.gate.branches import Route
from translate.gate.compare import SIMULATED, Expectation
from translate.gate.finders.kernel.explorer import Explorer
from translate.gate.finders.kernel.fitting import Fitter
from translate.gate.finders.kernel.recipes import Recipe, by_host_names, is_array, parameters_behind
from translate.gate.finders.kernel.steering import Success, plainest
from translate.gate.observation import Trial
from translate.gate.toolkits import Outline
from translate.simulators.machine import Goal

_PURSUITS_PER_GAP = 6
_CLIMB = 300  # changes to try on the numbers, each costing a walk of the kernel's text
_COMPILATIONS = 60  # to bring the constants of one step into agreement
_RANDOM_REPAIRS = 8
_LARGEST_DOUBLED = 128
_TILE_SIZES = [2**power for power in range(13)]  # one may have to be the product of others


@dataclass(frozen=True)
class Gap:
    kind: str
    line: int
    is_in_target: bool


def _last_up_to(last: int, lines: Iterable[int]) -> int:
    return max((line for line in lines if line <= last), default=0)


class GapSearch(Explorer):
    """It has random numbers and lessons of its own, so that the usual attempts go on as they would without it."""

    steps = 6  # runs of the source in one pursuit
    keeps_arrays = 0.8  # the chance that a step does

    def __init__(self, usual: Explorer) -> None:
        super().__init__(usual.runner, usual.kernel_of, usual.facts, usual.instance, usual.steering.branches)
        self._usual = usual
        self._pursuits: Counter[Gap] = Counter()
        self._gap = Gap("", 0, False)
        self._statement = 0  # the line that has to be live. The gap's may continue it.

    def pursue(self, source_gaps: list[Goal], target_gaps: list[Goal]) -> Trial | None:
        """A trial that closes a gap of the source's, or that may close one of the target's."""
        gaps = [Gap(*goal, False) for goal in source_gaps] + [Gap(*goal, True) for goal in target_gaps]
        gaps = [gap for gap in gaps if self._pursuits[gap] < _PURSUITS_PER_GAP]
        if not gaps or not self._usual.steering.successes:
            return None
        gap = min(gaps, key=self._pursuits.__getitem__)
        self._pursuits[gap] += 1
        any_route = self.steering.branches[gap.is_in_target].follow({})
        if gap.line in any_route.skipped - any_route.live.keys():  # it takes another module-level value
            return None
        self._gap, self._statement = gap, _last_up_to(gap.line, any_route.live)
        # Enough ragged cases show that an edge cannot be met.
        wanted = {*source_gaps, *(("ragged", line) for kind, line in source_gaps if kind == "mask edge")}
        for step in range(self.steps):
            base = self._nearest()
            recipe = self._made_live(self._varied(base, step))
            if not self._is_live(recipe):
                return None
            trial = self.try_recipe(
                recipe, base if self.random.random() < self.keeps_arrays else None, 0, self.run_tries
            )
            if not trial or not (trial.case.contended or Expectation(trial, SIMULATED).is_evidence(0)):
                continue
            if trial.reference.reached & wanted or (gap.is_in_target and self._is_live(self.recipes[-1])):
                return trial
        return None

    # How near a recipe comes

    def _route(self, recipe: Recipe, is_in_target: bool) -> Route:
        """Unlike the usual attempts' routes, it knows the scalars too, and leaves out loops that make no trip."""
        known = {p.name: recipe.values[p.name] for p in self.facts.parameters if not is_array(p)}
        known |= {p.name: recipe.values[p.name] and True for p in self.facts.parameters if is_array(p) and p.optional}
        return self.steering.branches[is_in_target].follow(by_host_names(self.facts, known), counts_trips=True)

    def promise(self, recipe: Recipe) -> float:
        """The last line up to the gap's that may run."""
        return _last_up_to(self._statement, self._route(recipe, self._gap.is_in_target).live)

    def _is_live(self, recipe: Recipe) -> bool:
        return self.promise(recipe) == self._statement

    def _nearest(self) -> Success:
        """Mostly the case that ran the last line up to the gap's."""
        own = [each for each in self.steering.successes if not each.recipe.contended]
        successes = [*self._usual.steering.successes, *own]
        # The source's run does not show how far the translation gets, so for its gaps each step starts afresh.
        if self._gap.is_in_target or self.random.random() < 0.15:
            return self.random.choice(self._usual.steering.successes)

        def nearness(each: Success) -> tuple[float, ...]:
            return _last_up_to(self._gap.line, each.lines), self._is_live(each.recipe), self.random.random()

        return max(successes, key=nearness)

    # Steps

    def _varied(self, base: Success, step: int) -> Recipe:
        """Keeps what got the case this far, and changes what may stop it here."""
        gap, recipe, pick = self._gap, base.recipe.copy(), self.random.choice
        if gap.kind == "retry":
            recipe.contended = tuple(p.name for p in self.facts.parameters if p.polled)
            return self.maker.with_other_signal(recipe) if step and recipe.signals else recipe
        has_run = not gap.is_in_target and gap.line in base.lines
        tests = [line for line in sorted(base.compared) if line <= gap.line and not gap.is_in_target]
        if tests and not (has_run and gap.kind == "mask edge") and self.random.random() < 0.7:
            recipe = self._flipped(base, tests[-1] if self.random.random() < 0.7 else pick(tests)) or recipe
        elif step:
            self._change_one(recipe)
        sizes = pick(("short", "ragged") if gap.kind == "mask edge" else ("short", "ragged", "exact", "large"))
        values = pick(("normal", "small", "positive")) if step % 3 == 2 else recipe.pattern.values
        # Some branches of a translation take only aligned arrays, and some only the others.
        layout = "aligned" if self._pursuits[gap] % 3 else pick(("odd", "packed"))
        recipe.pattern = replace(recipe.pattern, sizes=sizes, values=values, layout=layout)
        return recipe

    def _flipped(self, base: Success, line: int) -> Recipe | None:
        """Of two numbers that a line compared, the one that is a literal of the kernel's cannot be the array's."""
        recipe = self.steering.flipping(base, line)
        for parameter in self.facts.parameters:
            if recipe and (swap := recipe.swaps.get(parameter.name)) and swap[0] in parameter.landmarks:
                literal = swap[0]
                own = next((a if b == literal else b for a, b in base.compared[line] if literal in (a, b)), None)
                recipe.swaps[parameter.name] = swap if own is None else (own, literal)
        return recipe

    def _change_one(self, recipe: Recipe) -> None:
        involved = set() if self._gap.is_in_target else parameters_behind(self.facts, self._gap.line)
        parameters = [p for p in self.facts.parameters if p.integer or not is_array(p)]
        if not parameters:
            return
        (parameter,) = self.random.choices(parameters, [4 if p.name in involved else 1 for p in parameters])
        if is_array(parameter):
            recipe.fills[parameter.name] = self.random.choice(self.maker.integer_fills)
        else:
            recipe.values[parameter.name] = self._other_value(parameter, recipe)

    def _other_value(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        value = recipe.values[parameter.name]
        if type(value) is int and 0 < value <= _LARGEST_DOUBLED and self.random.random() < 0.3:
            return self.random.choice((2 * value, max(value // 2, 1)))
        return self.maker.another_value(parameter, recipe)

    def _made_live(self, start: Recipe) -> Recipe:
        """Changes the numbers until they let the gap's line run."""
        numbers = [p for p in self.facts.parameters if p.optional or not is_array(p)]
        recipe, best = start, self.promise(start)
        for _ in range(_CLIMB if numbers else 0):
            if best == self._statement:
                break
            other = recipe.copy()
            for parameter in self.random.sample(numbers, min(len(numbers), self.random.choice((1, 2, 3)))):
                other.values[parameter.name] = self._other_value(parameter, other)
            if (found := self.promise(other)) >= best:  # a change that gains nothing may prepare the next
                recipe, best = other, found
        return plainest(start, recipe, self.promise)

    def refitter(self, recipe: Recipe, base: Success) -> Fitter:
        """The arrays keep their first values, and get other shapes."""
        fitter = super().refitter(recipe, base)
        fitter.random = random.Random(self.random.random())
        return fitter

    # Constants that have to suit each other

    def compiling(self, wanted: Recipe, tries: int) -> tuple[Recipe, Outline] | None:
        """Tries one change after another, and keeps each that takes the compiler further and leaves the gap live."""
        recipe, answer = wanted, self.outline(wanted)
        left = _COMPILATIONS
        while isinstance(answer, Failure):
            for changed in filter(self._is_live, self._repairs(recipe, answer)):
                left -= 1
                if left < 0:
                    return None
                found = self.outline(changed)
                if isinstance(found, Outline) or self._comes_later(changed, found.line, answer.line):
                    recipe, answer = changed, found
                    break
            else:
                return None
        return recipe, answer

    def _comes_later(self, recipe: Recipe, line: int, other: int) -> bool:
        order = list(self._route(recipe, False).live)
        return line in order and (other not in order or order.index(line) > order.index(other))

    def _repairs(self, recipe: Recipe, objection: Failure) -> Iterator[Recipe]:
        """Every other size for the tiles that the objecting line depends on, nearest first; then changes at random."""
        involved = parameters_behind(self.facts, objection.line)
        tiles = [p.name for p in self.facts.parameters if p.tile_size and type(recipe.values[p.name]) is int]
        changes = [(name, size) for name in tiles if name in involved for size in _TILE_SIZES]
        self.random.shuffle(changes)
        changes.sort(key=lambda change: abs(change[1].bit_length() - recipe.values[change[0]].bit_length()))
        for name, size in changes:
            if size != recipe.values[name]:
                changed = recipe.copy()
                changed.values[name] = size
                yield changed
        for _ in range(_RANDOM_REPAIRS):
            yield self.maker.mend(recipe, objection.line, objection.message, "rejected")
