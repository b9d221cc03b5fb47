"""Searches for cases on which the source is defined. The same kernel always gets the same cases."""

import random
from collections.abc import Sequence

from translate.core.assumptions import Assumptions
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import simulation
from translate.gate.branches import StaticBranches
from translate.gate.compare import SIMULATED, Expectation
from translate.gate.finders.kernel.fitting import Fitter, KernelOf
from translate.gate.finders.kernel.recipes import Recipe, RecipeMaker
from translate.gate.finders.kernel.steering import Steering, Success
from translate.gate.observation import Trial
from translate.gate.toolkits import Mode, Outline, SourceRunner
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault

MODE = Mode(max_steps=200_000)
_PATIENCE = 4  # how many times harder to try while no case has worked


class Explorer:
    maker_kind = RecipeMaker
    compiler_tries, run_tries = 16, 4

    def __init__(
        self,
        runner: SourceRunner,
        kernel_of: KernelOf,
        facts: KernelFacts,
        instance: int,
        branches: Sequence[StaticBranches],
    ) -> None:
        """`branches` are of the source, and of its translation."""
        self.runner, self.kernel_of, self.facts, self.instance = runner, kernel_of, facts, instance
        self.random = random.Random(instance)
        self.maker = self.maker_kind(facts, self.random)
        self.steering = Steering(facts, branches, self.maker, self.random)
        self.assumptions = Assumptions()
        self.recipes: list[Recipe] = []  # those that worked
        self.objection: tuple[str, int] = ("", 0)  # the source's last, with its line
        self._influential: set[str] = set()

    def attempt(self, number: int) -> Trial | None:
        """The first attempts try the patterns. Later ones aim at what is left."""
        recipe, base = self._next_recipe(number)
        effort = 1 if self.recipes or number > 3 else _PATIENCE
        is_promising = number >= len(self.maker.patterns) and self.steering.novelty(recipe)
        tries = self.compiler_tries * (_PATIENCE // 2 if is_promising else effort)
        return self.try_recipe(recipe, base, tries, self.run_tries * effort)

    def try_recipe(self, recipe: Recipe, base: Success | None, tries: int, runs: int) -> Trial | None:
        """Mends it where the source objects. The compiler gets so many `tries` before each of the `runs`."""
        first = recipe
        for _ in range(runs):
            compiled = self.compiling(recipe, tries)
            if compiled is None:
                return None
            recipe, outline = compiled
            try:
                seed, found = self._run(recipe, outline, base)
            except Fault as fault:
                self.objection = fault.message, fault.line
                recipe = self._mended(recipe, fault.line, fault.message, fault.kind)
                base = None
                continue
            self.maker.worked(first, recipe)
            self.note(recipe, seed, found)
            return self.with_influence(found, MODE)
        return None

    def note(self, recipe: Recipe, seed: int, found: Trial) -> None:
        self.recipes.append(recipe)
        lines = {line for _, line in found.reference.reached}
        success = Success(recipe, seed, found.case.grid, self.steering.path(recipe), lines, found.compared, found.reads)
        self.steering.note(success, found, Expectation(found, SIMULATED).is_evidence(0))

    def _next_recipe(self, number: int) -> tuple[Recipe, Success | None]:
        """With it comes an earlier case, if that one's arrays and grid are to be used again."""
        pattern = self.maker.pattern(number)
        if self.steering.successes and number >= len(self.maker.patterns) and number % 4 != 3:
            return self.steering.aimed(pattern)
        recipe = self.maker.recipe(pattern)
        if self.recipes:
            recipe = self.steering.towards_new_branches(recipe)
        return recipe, None

    def _mended(self, recipe: Recipe, line: int, message: str, kind: str) -> Recipe:
        """Prefers a change that keeps the branches that the recipe is meant to try."""
        promise = self.promise(recipe)
        for _ in range(self.random.choice((1, 6, 6, 6))):
            mended = self.maker.mend(recipe, line, message, kind)
            if self.promise(mended) >= promise:
                break
        return mended

    def promise(self, recipe: Recipe) -> float:
        return self.steering.novelty(recipe)

    def with_influence(self, found: Trial, mode: Mode) -> Trial:
        return simulation.with_influence(self.runner, self.kernel_of(found.case), found, self._influential, mode)

    def fitter(self, recipe: Recipe) -> Fitter:
        return self._fitter(recipe, self.random.randrange(2**31))

    def refitter(self, recipe: Recipe, base: Success) -> Fitter:
        """One that makes the arrays of an earlier case again."""
        return self._fitter(recipe, base.seed)

    def _fitter(self, recipe: Recipe, seed: int) -> Fitter:
        fitter = Fitter(self.runner, self.kernel_of, self.facts, self.instance, recipe, seed)
        fitter.assumptions = self.assumptions
        return fitter

    def outline(self, recipe: Recipe) -> Outline | Failure:
        case = self.fitter(recipe).case((1, 1, 1))
        try:
            return self.runner.outline(self.kernel_of(case), case.place())
        except Failure as failure:
            if failure.kind != "rejected":
                raise
            return failure

    def compiling(self, wanted: Recipe, tries: int) -> tuple[Recipe, Outline] | None:
        """Keeps each change that takes the compiler at least as far down the kernel."""
        recipe = best = wanted
        furthest: Failure | None = None  # the compiler's objection to `best`
        for _ in range(tries):
            if isinstance(answer := self.outline(recipe), Outline):
                return self._closest(wanted, recipe, answer)
            if furthest is None or answer.line >= furthest.line or self.random.random() < 0.15:
                best, furthest = recipe, answer
            self.objection = furthest.message, furthest.line
            recipe = self._mended(best, furthest.line, furthest.message, "rejected")
        return None

    def _closest(self, wanted: Recipe, recipe: Recipe, outline: Outline) -> tuple[Recipe, Outline]:
        """Undoes the changes that did not help, such as a tile shrunk to one element, which would test nothing."""
        for name in [name for name, value in wanted.values.items() if recipe.values[name] != value]:
            trial = recipe.copy()
            trial.values[name] = wanted.values[name]
            if isinstance(answer := self.outline(trial), Outline):
                recipe, outline = trial, answer
        return recipe, outline

    def _grid(self, recipe: Recipe, outline: Outline) -> list[int]:
        grid = [1, 1, 1]
        sizes = recipe.pattern.sizes
        choices = {1: (2, 3, 4, 6, 9), 2: (2, 3, 3, 4, 6), 3: (2, 2, 3)}.get(len(outline.grid_axes), (1,))
        for axis in outline.grid_axes if sizes != "tiny" else ():
            grid[axis] = self.random.choice((2, 3) if outline.is_persistent else choices)
        if sizes == "large" and len(outline.grid_axes) == 1 and not outline.is_persistent:
            grid[outline.grid_axes[0]] = self.random.choice((12, 30))
        while grid[0] * grid[1] * grid[2] > 30:
            grid[grid.index(max(grid))] -= 1
        return grid

    def _run(self, recipe: Recipe, outline: Outline, base: Success | None) -> tuple[int, Trial]:
        """Grows an array that is too small, and cuts the grid short of a block that has no defined work.

        Returns the arrays' seed too.
        """
        sizes = self._grid(recipe, outline)
        fitter = self.fitter(recipe)
        if base:
            sizes = list(base.grid)
            fitter = self.refitter(recipe, base)
        layout = recipe.pattern.layout
        needs_fit = True
        for tries_left in reversed(range(7)):
            grid: Grid = (sizes[0], sizes[1], sizes[2])
            if needs_fit:
                fitter.fit(grid)
            fitter.respect(layout)
            try:
                case = fitter.case(grid, layout)
                return fitter.seed, simulation.trial(self.runner, self.kernel_of(case), case, MODE)
            except Fault as fault:
                needs_fit = False
                if not tries_left or fault.kind in ("steps", "waits", "size"):
                    raise
                if fault.reach and layout != "packed":  # the kernel may count on a packed array
                    layout = "packed"
                elif not fitter.grow_for(fault):
                    # One block of a racing grid would hide a bad pitch, and test little.
                    if not any(fault.block) or (
                        fault.kind == "race" and max(fault.block) < 2 and self.random.random() < 0.8
                    ):
                        raise
                    axis = max(axis for axis in range(3) if fault.block[axis])
                    sizes[axis] = fault.block[axis]
                    needs_fit = fault.kind == "race"
        raise AssertionError
