"""Searches for cases on which a kernel that takes pointers is defined.

A run of the source costs far less than one of the target, so it tries many recipes for each that it returns.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from translate.core.failure import Failure
from translate.gate import simulation
from translate.gate.case import ArrayInput, Case, DescriptorInput
from translate.gate.finders.kernel.explorer import MODE, Explorer
from translate.gate.finders.kernel.recipes import LaunchPattern, Recipe, is_array, is_switch
from translate.gate.finders.kernel.steering import Success
from translate.gate.finders.pointer import trials
from translate.gate.finders.pointer.climbing import Climber
from translate.gate.finders.pointer.far import Base
from translate.gate.finders.pointer.fitting import PointerFitter
from translate.gate.finders.pointer.recipes import PointerRecipeMaker
from translate.gate.finders.pointer.solving import Solver
from translate.gate.observation import Trial
from translate.gate.toolkits import Mode, Outline
from translate.gate.toolkits.triton.source import KernelRunner
from translate.simulators.memory import Fault

_RACES_MENDED = 6  # in one attempt, where a grid with one block along some axis would do
_MOST_RACES = 30  # in all
_MOST_UNDONE = 4
_FLAG_SETTINGS = 12  # to compile in search of code that no case has had
_INFLUENCE_TRIES = 24
_SUSPECT_AFTER, _BROKEN_AFTER = 10, 48  # rejections, with a flag's value that has never compiled


class PointerExplorer(Explorer):
    maker_kind = PointerRecipeMaker
    compiler_tries, run_tries = 10, 8
    maker: PointerRecipeMaker
    runner: KernelRunner

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.compiled: set[tuple[str, bool]] = set()  # the flags' values with which the kernel has compiled
        self.rejected = defaultdict[tuple[str, bool], Counter[int]](Counter)  # and the lines that objected to each
        self.bases: list[Base] = []  # for far cases
        self.keeps_flags = False  # in a recipe that the compiler rejects
        self._telling_values = "normal"  # the fill on which the source last gave evidence
        self._races_left = _MOST_RACES
        self._marks: set[tuple[int, str]] = set()  # the ops of the programs that have run, by line
        self._settings_left = _FLAG_SETTINGS
        self.solver = Solver(self.facts, self.random)
        self.climber = Climber(self.maker, self.pointer_fitter)

    def attempt(self, number: int) -> Trial | None:
        trial = super().attempt(number)
        if number < len(self.maker.patterns) and not trial:
            recipe = self.maker.like_last(self.maker.recipe(self.maker.pattern(number)))
            return self.try_recipe(recipe, None, 3, 3) if recipe else None
        return trial

    def try_recipe(self, recipe: Recipe, base: Success | None, tries: int, runs: int) -> Trial | None:
        seed = base.seed if base else self.random.randrange(2**31)
        if recipe.pattern.values == "normal":
            recipe.pattern = replace(recipe.pattern, values=self._telling_values)
        recipe = self._as_assumed(self.solver.solved(recipe))
        compiled = self.compiling(recipe, tries or self.compiler_tries)
        fitter = compiled and self._fitting(compiled[0], seed, runs)
        if not fitter:
            return None
        try:
            found = trials.telling(fitter)
        except Fault as fault:
            self.objection = fault.message, fault.line
            return None
        if fitter.recipe.pattern.values != recipe.pattern.values != "ties":
            self._telling_values = fitter.recipe.pattern.values
        self.maker.worked(recipe, fitter.recipe)
        self.note(fitter.recipe, seed, found)
        if trials.is_evidence(found):
            self._marks |= fitter.program().marks
            if not (recipe.contended or fitter.descriptors or fitter.recipe.pattern.layout == "huge"):
                self.bases.append(Base(fitter.kernel, found.case, {name: fitter.table(name) for name in fitter.arrays}))
        return self.with_influence(found, MODE)

    def _fitting(self, wanted: Recipe, seed: int, runs: int) -> PointerFitter | None:
        """Keeps each change that takes the source further. A grid that a race cuts short is the last resort."""
        recipe = best = wanted
        furthest: Fault | None = None
        cut_short, races = None, 0
        for _ in range(runs):
            fitter, fault = self._fitted(recipe, seed)
            if fitter and not fault:
                return self._plainest(wanted, fitter)
            assert fault
            if fitter:
                races, self._races_left = races + 1, self._races_left - 1
                if races > _RACES_MENDED or self._races_left < 0:
                    return cut_short or fitter
                if not cut_short:
                    cut_short, best, furthest = fitter, recipe, fault
            elif not cut_short and (furthest is None or _is_further(fault, furthest) or self.random.random() < 0.15):
                best, furthest = recipe, fault
            assert furthest
            self.objection = furthest.message, furthest.line
            recipe = self._after(best, furthest, seed)
        return cut_short

    def _after(self, recipe: Recipe, fault: Fault, seed: int) -> Recipe:
        if fault.kind == "idle" and not self.recipes:
            goals = self.pointer_fitter(recipe, seed).program().goals
            if writes := {goal for goal in goals if goal[0].endswith(("store", "atomic"))}:
                return self.climber.climbed(recipe, seed, writes, set())
        return self._mended(recipe, fault.line, fault.message, fault.kind)

    def _mended(self, recipe: Recipe, line: int, message: str, kind: str) -> Recipe:
        suspects = [name for name, value in self._never_compiled(_SUSPECT_AFTER) if recipe.values[name] is value]
        if suspects and kind == "rejected" and not self.keeps_flags and self.random.random() < 0.5:
            recipe = recipe.copy()
            recipe.values[self.random.choice(suspects)] ^= True
            return recipe
        return self._as_assumed(self.solver.solved(super()._mended(recipe, line, message, kind)))

    def _never_compiled(self, rejections: int) -> list[tuple[str, bool]]:
        return [
            each for each, lines in self.rejected.items() if lines.total() >= rejections and each not in self.compiled
        ]

    def broken_flags(self) -> dict[str, tuple[bool, int]]:
        """The values that the compiler rejects in recipes that otherwise work, however those are mended.

        With each comes the line that objected most.
        """
        for name, other in sorted(self.compiled):
            for success in (self.steering.successes * _BROKEN_AFTER)[: _BROKEN_AFTER // self.run_tries]:
                self._insist_on((name, not other), success.recipe)
        broken = (each for each in self._never_compiled(_BROKEN_AFTER) if (each[0], not each[1]) in self.compiled)
        return {name: (value, self.rejected[name, value].most_common(1)[0][0]) for name, value in broken}

    def _insist_on(self, setting: tuple[str, bool], start: Recipe) -> None:
        """Mends a recipe until it compiles with a flag's value."""
        name, value = setting
        recipe = start.copy()
        recipe.values[name] = value
        for _ in range(self.run_tries if setting not in self.compiled else 0):
            recipe = self.solver.solved(recipe)
            recipe.values[name] = value
            if isinstance(answer := self.outline(recipe), Outline):
                return
            recipe = self.maker.mend(recipe, answer.line, answer.message, "rejected")
            recipe.values[name] = value

    def _as_assumed(self, recipe: Recipe) -> Recipe:
        assumed, layout = self.assumptions, recipe.pattern.layout
        if (assumed.layouts and layout == "huge") or (assumed.is_aligned and layout == "odd"):
            recipe.pattern = replace(recipe.pattern, layout="aligned")
        integers = {name: value for name, value in recipe.values.items() if type(value) is int}
        tiles = [each.name for each in self.facts.parameters if each.tile_size]
        recipe.values |= assumed.grown_to_fit(dict(integers), tiles)
        return recipe

    def _fitted(self, recipe: Recipe, seed: int) -> tuple[PointerFitter | None, Fault | None]:
        fitter = self.pointer_fitter(recipe.copy(), seed)
        try:
            fitter.fit()
        except Fault as fault:
            return None, fault
        except Failure as failure:
            if failure.kind != "rejected":
                raise
            rejection = Fault(failure.message, "rejected")
            rejection.line = failure.line
            return None, rejection
        return fitter, fitter.race

    def _plainest(self, wanted: Recipe, fitter: PointerFitter) -> PointerFitter:
        """Undoes the changes that did not help, which later recipes would learn."""
        changed = [name for name, value in wanted.values.items() if fitter.recipe.values[name] != value]
        changed += [name for name, fill in wanted.fills.items() if fitter.recipe.fills[name] != fill]
        for name in changed[:_MOST_UNDONE] if len(changed) > 1 or wanted.swaps != fitter.recipe.swaps else ():
            undone = fitter.recipe.copy()
            undone.values[name] = wanted.values[name]
            undone.fills |= {name: wanted.fills[name]} if name in wanted.fills else {}
            other, fault = self._fitted(undone, fitter.seed)
            fitter = other if other and not fault else fitter
        return fitter

    def with_influence(self, found: Trial, mode: Mode) -> Trial:
        """A kernel may only compare an array's values with a bound, or ask which are NaN."""
        kernel = self.kernel_of(found.case)
        return simulation.with_influence(
            self.runner, kernel, found, self._influential, mode, ("scaled", "zeros", "rolled")
        )

    def with_new_code(self) -> Trial | None:
        """A case whose flags select code that no case has had, such as one side of `a if FLAG else b`."""
        switches = [each for each in self.facts.parameters if is_switch(each)]
        bases = [each for each in self.steering.successes if each.recipe.pattern.dtype == "float32"]
        while len(switches) > 1 and bases and self._settings_left:
            self._settings_left -= 1
            base = self.random.choice(bases)
            recipe = self.solver.solved(self.maker.with_other_switches(base.recipe))
            try:
                marks = self.pointer_fitter(recipe, 0).program().marks
            except Failure:
                continue
            if marks - self._marks and (trial := self.try_recipe(recipe, base, 1, 2)):
                return trial
        return None

    def with_influence_of(self, name: str) -> Trial | None:
        """A case on which an array's values matter. The kernel may only look for one of them."""
        parameter = next(each for each in self.facts.parameters if each.name == name)
        readers = [each for each in self.steering.successes if name in each.reads]
        for _ in range(_INFLUENCE_TRIES if readers else 0):
            readers += [each for each in self.steering.successes[-1:] if name in each.reads]  # changes may add up
            recipe = self.random.choice(readers).recipe.copy()
            self.maker.vary_for(parameter, recipe)
            if (trial := self.try_recipe(recipe, None, 1, 2)) and name in trial.depends_on:
                return trial
        return None

    def learn(self, trial: Trial) -> None:
        """Later cases may start from a real launch's numbers, which suit each other."""
        given = trial.case.arguments
        recipe = self.maker.recipe(LaunchPattern("float16", "aligned", "normal", "ragged"))
        for parameter in self.facts.parameters:
            value = given.get(parameter.name)
            if isinstance(value, DescriptorInput):
                recipe.values |= zip(parameter.block, value.block_shape, strict=False)
                value = value.base
            elif parameter.name.endswith(".is_descriptor"):
                recipe.values[parameter.name] = isinstance(given[parameter.name.partition(".")[0]], DescriptorInput)
            if is_array(parameter) and not isinstance(value, ArrayInput):
                recipe.values[parameter.name] = None
            elif parameter.name in given and not parameter.is_stride:
                recipe.values[parameter.name] = value.dtype if isinstance(value, ArrayInput) else value
        if all(is_array(each) or not isinstance(given.get(each.name), ArrayInput) for each in self.facts.parameters):
            self.maker.worked(recipe, recipe)
            self.note(recipe, 0, trial)

    def pointer_fitter(self, recipe: Recipe, seed: int) -> PointerFitter:
        closure = {p.captured: recipe.values[p.name] for p in self.facts.parameters if p.captured}
        empty = Case(
            self.facts.name, self.instance, (1, 1, 1), {}, closure=closure if self.facts.makes_closures else None
        )
        fitter = PointerFitter(self.runner, self.kernel_of(empty), empty, self.facts, recipe, seed)
        fitter.is_dense = bool(self.assumptions.layouts)
        return fitter

    def outline(self, recipe: Recipe) -> Outline | Failure:
        settings = [(name, value) for name, value in recipe.values.items() if type(value) is bool]
        try:
            program = self.pointer_fitter(recipe, 0).program()
        except Failure as failure:
            if failure.kind != "rejected":
                raise
            for setting in settings:
                self.rejected[setting][failure.line] += 1
            return failure
        self.compiled.update(settings)
        return Outline(program.grid_axes, program.is_persistent, program.largest_tile)


def _is_further(fault: Fault, other: Fault) -> bool:
    """A fault of the whole launch has no line, and comes after all that have one."""
    return fault.kind != "rejected" and (fault.line or 10**9) >= (other.line or 10**9)
