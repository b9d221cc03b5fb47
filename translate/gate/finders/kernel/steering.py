"""Aims a case at what the earlier ones left out: a branch that no constants selected, or a line that never ran."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from translate.core.facts import KernelFacts
from translate.gate.branches import Route, StaticBranches
from translate.gate.finders.kernel.recipes import (
    LaunchPattern,
    Recipe,
    RecipeMaker,
    by_host_names,
    is_array,
    parameters_behind,
)
from translate.gate.observation import Trial
from translate.simulators.machine import Goal, Grid

_CLIMB = 60  # changes to try on the constants, each costing a walk of the kernel's text


@dataclass
class Success:
    recipe: Recipe
    seed: int
    grid: Grid
    path: Route
    lines: set[int]  # on which something ran
    compared: dict[int, list[tuple[Any, Any]]]  # the scalars that each line compared
    reads: set[str]  # arrays


def plainest(old: Recipe, new: Recipe, score: Callable[[Recipe], float]) -> Recipe:
    """The new recipe, without those of its changes that add nothing to the score."""
    for name in [name for name, value in old.values.items() if new.values[name] != value]:
        undone = new.copy()
        undone.values[name] = old.values[name]
        new = undone if score(undone) >= score(new) else new
    return new


class Steering:
    def __init__(
        self, facts: KernelFacts, branches: Sequence[StaticBranches], maker: RecipeMaker, generator: random.Random
    ) -> None:
        """`branches` are of the source, then of its translation, which may repeat code under several flags."""
        self.facts, self.branches, self.maker, self.random = facts, branches, maker, generator
        self.successes: list[Success] = []
        self._goals: set[Goal] = set()
        self._reached: set[Goal] = set()
        self._seen: set[tuple[bool, tuple[int, bool]]] = set()  # branches, with a bulk-copy layout and without
        self._tried: Counter[Any] = Counter()
        self._paths: dict[tuple[Any, ...], Route] = {}

    def path(self, recipe: Recipe) -> Route:
        constants = (p.name for p in self.facts.parameters if p.kind == "constant" or recipe.values[p.name] is None)
        optional = {p.name: True for p in self.facts.parameters if p.optional and is_array(p)}
        values = by_host_names(self.facts, optional | {name: recipe.values[name] for name in constants})
        if (key := tuple(values.items())) not in self._paths:
            source, *others = (each.follow(values) for each in self.branches)
            # The translation's lines are negated, to keep them apart from the source's.
            source.taken |= {(-line, how) for other in others for line, how in other.taken}
            self._paths[key] = source
        return self._paths[key]

    def _marks(self, pattern: LaunchPattern, path: Route) -> set[tuple[bool, tuple[int, bool]]]:
        return {(self.facts.has_dot and pattern.layout == "aligned", branch) for branch in path.taken}

    def novelty(self, recipe: Recipe) -> float:
        """A branch that has been asked for in vain counts for less each time."""
        return sum(1 / (1 + self._tried[mark]) for mark in self._marks(recipe.pattern, self.path(recipe)) - self._seen)

    def note(self, success: Success, trial: Trial, is_evidence: bool) -> None:
        self._goals |= trial.reference.goals
        if is_evidence:
            self.successes.append(success)
            self._reached |= trial.reference.reached
            self._seen |= self._marks(success.recipe.pattern, success.path)

    def gaps(self) -> list[Goal]:
        return sorted(self._goals - self._reached)

    def towards_new_branches(self, recipe: Recipe, line: int = 0) -> Recipe:
        """Changes constants for as long as that selects more branches that are new, or makes a line live."""

        def score(each: Recipe) -> float:
            makes_it_live = line and line in self.path(each).live
            return self.novelty(each) + (100 if makes_it_live else 0)

        constants = [p for p in self.facts.parameters if p.kind == "constant" or p.optional]
        best = score(recipe)
        for _ in range(_CLIMB if constants and self.path(recipe).taken else 0):
            other = recipe.copy()
            for parameter in self.random.sample(constants, min(len(constants), self.random.choice((1, 1, 2, 3)))):
                other.values[parameter.name] = self.maker.another_value(parameter, other)
            if (found := score(other)) > best:
                recipe, best = plainest(recipe, other, score), found
        self._tried.update(self._marks(recipe.pattern, self.path(recipe)) - self._seen)
        return recipe

    def aimed(self, pattern: LaunchPattern) -> tuple[Recipe, Success | None]:
        """A variation on a case that worked. With it comes the case, if its arrays and grid are to stay the same."""
        # With no gap in the source, the translation may have one: a branch to take again, with other constants.
        branches = sorted(goal for goal in self._goals if "branch" in goal[0])
        again = branches if self.random.random() < 0.5 else []
        gap = min(self.gaps() or again, key=lambda each: (self._tried[each], each[1]), default=("", 0))
        self._tried[gap] += 1 if "branch" in gap[0] else 4  # what lies behind a branch waits for it
        line = gap[1]
        near = [each for each in self.successes if line in each.compared and "branch" in gap[0]]
        base = self.random.choice(near or [each for each in self.successes if line in each.path.live] or self.successes)
        if near and self.random.random() < 0.6 and (recipe := self.flipping(base, line)):
            return recipe, base
        if line and self.random.random() < 0.4:  # the case that came nearest may need only another flag
            nearest = max(
                self.successes,
                key=lambda each: (max((n for n in each.lines if n <= line), default=0), self.random.random()),
            )
            if line not in nearest.path.live:
                return self.towards_new_branches(nearest.recipe.copy(), line), nearest
        recipe = base.recipe.copy()
        recipe.pattern = replace(pattern, dtype=base.recipe.pattern.dtype)
        involved = parameters_behind(self.facts, line) if line else set()
        for parameter in self.facts.parameters:
            if self.random.random() < (0.4 if parameter.name in involved else 0.1):
                if is_array(parameter):
                    recipe.fills[parameter.name] = self.random.choice(self.maker.integer_fills)
                elif not parameter.tile_size:
                    recipe.values[parameter.name] = self.maker.another_value(parameter, recipe)
        return self.towards_new_branches(recipe, line), None

    def flipping(self, base: Success, line: int) -> Recipe | None:
        """Makes one side of a comparison meet the other, where that side is an argument or an array's element."""
        pair = self.random.choice(base.compared[line])
        recipe = base.recipe.copy()
        step = self.random.choice((0, 0, 0, 1, -1))
        involved = [p for p in self.facts.parameters if p.name in self.facts.lines.get(line, ())]
        for parameter, (old, new) in itertools.product(involved, (pair, pair[::-1])):
            value = recipe.values[parameter.name]
            is_compared = type(value) in (int, float) and np.float32(value) == np.float32(old) and np.isfinite(new)
            if is_compared and type(value)(new) == new and self.random.random() < 0.8:
                recipe.values[parameter.name] = type(value)(new + step)
                return recipe
        if arrays := [parameter for parameter in involved if is_array(parameter)]:
            old, new = self.random.sample(pair, 2)
            recipe.swaps[self.random.choice(arrays).name] = old, new + step
            return recipe
        return None
