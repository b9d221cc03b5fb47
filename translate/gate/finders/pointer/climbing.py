"""Changes tables and numbers, one at a time, until a kernel gets past the conditions that guard a line."""

from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any

from translate.core.facts import ParameterFacts
from translate.core.failure import Failure
from translate.gate.case import is_float
from translate.gate.finders.kernel.recipes import Recipe, is_array
from translate.gate.finders.pointer.fitting import PointerFitter
from translate.gate.finders.pointer.recipes import PointerRecipeMaker
from translate.simulators.machine import Goal
from translate.simulators.memory import Fault
from translate.simulators.triton_source import progress

_STEPS = 80
_MOST_WORK = 700_000  # of all climbs, in steps of the simulator
_WORK_OF_SETUP = 300
_MOST_COMPARED = 2**20
Compared = dict[int, list[tuple[Any, Any]]]


class Climber:
    """It runs the source only on endless arrays, and keeps each change after which as many conditions go each way."""

    def __init__(self, maker: PointerRecipeMaker, fitter_for: Callable[[Recipe, int], PointerFitter]) -> None:
        self._maker, self._fitter_for, self._random = maker, fitter_for, maker.random
        self._work_left = _MOST_WORK
        self._reached: dict[
            frozenset[Goal], tuple[int, Recipe, int]
        ] = {}  # where earlier climbs ended, and their seeds

    def climbed(self, start: Recipe, seed: int, goals: Set[Goal], involved: Set[str]) -> Recipe:
        """Any of the goals will do. The parameters that are `involved` change most often."""
        most, best, earlier_seed = self._reached.get(frozenset(goals), (-1, start, seed))
        if earlier_seed != seed or self._random.random() < 0.3:
            most, best = -1, start
        recipe, line = best, max(line for _, line in goals)
        compared: Compared = {}
        for _ in range(_STEPS):
            if self._work_left < 0:
                break
            self._work_left -= _WORK_OF_SETUP
            try:
                trace = self._fitter_for(recipe, seed).find_grid()
            except (Fault, Failure):
                trace = None
            if trace:
                self._work_left -= trace.steps
                if trace.reached & goals:
                    return recipe
                if (found := progress(trace) + 2 * len(trace.reached)) >= most:
                    best, most, compared = recipe, found, trace.compared
            recipe = self._changed(best, involved, {at: pairs for at, pairs in compared.items() if at <= line})
        self._reached[frozenset(goals)] = most, best, seed
        return best

    def _changed(self, start: Recipe, involved: Set[str], compared: Compared) -> Recipe:
        recipe, pick, chance = start.copy(), self._random.choice, self._random.random()
        free = [p for p in self._maker.facts.parameters if not (p.tile_size or p.is_stride or p.signal)]
        if not (free := [each for each in free if start.values[each.name] is not None]):
            return recipe
        (chosen,) = self._random.choices(free, [_weight(each, involved) for each in free])
        lines = sorted(compared)[-2:] if self._random.random() < 0.5 else sorted(compared)
        seen = [each for line in lines for pair in compared[line] for each in pair if abs(each) < _MOST_COMPARED]
        value = pick(pick([seen or [0], [*chosen.landmarks * 2, 0, -1]])) + pick((0, 0, -1, 1))
        if not is_array(chosen):
            is_whole = type(start.values[chosen.name]) is int and chance < 0.6
            whole = max(int(pick((value, value, 1, 40))), 0) if is_whole else 0
            recipe.values[chosen.name] = whole if is_whole else self._maker.another_value(chosen, recipe)
        elif chance < 0.4:
            recipe.swaps[chosen.name] = self._maker.some_entries(chosen), value
        elif is_float(start.values[chosen.name]):
            recipe.pattern = replace(recipe.pattern, values=pick(("normal", "small", "positive", "ties", "wide")))
        else:
            recipe.fills[chosen.name] = pick(pick((self._maker.integer_fills, self._maker.fills_for(chosen))))
            recipe.swaps.pop(chosen.name, None)
        return recipe


def _weight(parameter: ParameterFacts, involved: Set[str]) -> float:
    """A constant costs a compilation, and data seldom decides a branch."""
    is_dear = parameter.kind == "constant" or (is_array(parameter) and not parameter.integer)
    return (8 if parameter.name in involved else 1) * (0.3 if is_dear else 1)
