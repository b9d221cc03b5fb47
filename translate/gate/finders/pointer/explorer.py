"""Searches for cases on which a kernel that takes pointers is defined."""

import itertools
from dataclasses import replace
from typing import Any

from translate.core.failure import Failure
from translate.gate import simulation
from translate.gate.case import ArrayInput, Case, DescriptorInput, is_float
from translate.gate.compare import SIMULATED, Expectation
from translate.gate.finders.kernel.explorer import MODE, Explorer
from translate.gate.finders.kernel.recipes import LaunchPattern, Recipe
from translate.gate.finders.kernel.steering import Success
from translate.gate.finders.pointer.fitting import PointerFitter
from translate.gate.finders.pointer.recipes import PointerRecipeMaker
from translate.gate.observation import Trial
from translate.gate.toolkits import Outline
from translate.gate.toolkits.triton.source import KernelRunner
from translate.simulators.memory import Fault

# Products and recurrences of the usual values may grow without end, and a logarithm needs them positive.
_TAMER_VALUES = ("small", "positive", "small positive")
_RACES_MENDED = 2  # in one attempt, where a grid with one block along some axis would do


class PointerExplorer(Explorer):
    maker_kind = PointerRecipeMaker
    compiler_tries, run_tries = 8, 5
    maker: PointerRecipeMaker
    runner: KernelRunner

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._telling_values = "normal"  # the fill on which the source last gave evidence
        self._races_left = 0

    def attempt(self, number: int) -> Trial | None:
        self._races_left = _RACES_MENDED if number < 3 or number % 2 else 0
        if trial := super().attempt(number):
            return trial
        if number < len(self.maker.patterns):
            recipe = self.maker.like_last(self.maker.recipe(self.maker.pattern(number)))
            return self.try_recipe(recipe, None, 3, 2) if recipe else None
        return None

    def learn(self, trial: Trial) -> None:
        """Later cases may start from a real launch's numbers, which suit each other."""
        given = trial.case.arguments
        recipe = self.maker.recipe(LaunchPattern("float16", "aligned", "normal", "ragged"))
        for parameter in self.facts.parameters:
            value = given.get(parameter.name, recipe.values[parameter.name])
            if isinstance(value, DescriptorInput):
                recipe.values |= zip(parameter.block, value.block_shape, strict=False)
                value = value.base
            elif parameter.name.endswith(".is_descriptor"):
                recipe.values[parameter.name] = isinstance(given[parameter.name.partition(".")[0]], DescriptorInput)
            if parameter.name in given and not parameter.is_stride:
                recipe.values[parameter.name] = value.dtype if isinstance(value, ArrayInput) else value
        self.maker.worked(recipe, recipe)
        self.note(recipe, 0, trial)

    def closure_of(self, recipe: Recipe) -> dict[str, Any] | None:
        closure = {p.captured: recipe.values[p.name] for p in self.facts.parameters if p.captured}
        return closure if self.facts.makes_closures else None

    def pointer_fitter(self, recipe: Recipe, seed: int) -> PointerFitter:
        kernel = self.kernel_of(Case(self.facts.name, self.instance, (1, 1, 1), {}, closure=self.closure_of(recipe)))
        return PointerFitter(self.runner, kernel, self.facts, recipe, seed)

    def outline(self, recipe: Recipe) -> Outline | Failure:
        try:
            program, _ = self.pointer_fitter(recipe, 0).prober()
        except Failure as failure:
            if failure.kind != "rejected":
                raise
            return failure
        return Outline(program.grid_axes, program.is_persistent, program.largest_tile)

    def _run(self, recipe: Recipe, outline: Outline, base: Success | None) -> tuple[int, Trial]:
        fitter = self.pointer_fitter(recipe, base.seed if base else self.random.randrange(2**31))
        if recipe.pattern.values == "normal":
            recipe.pattern = replace(recipe.pattern, values=self._telling_values)
        try:
            fitter.fit()
            if fitter.race and self._races_left:  # one block would test little
                self._races_left -= 1
                raise fitter.race
            return fitter.seed, self._telling_trial(fitter)
        except Failure as failure:  # a stride may be a constant
            if failure.kind != "rejected":
                raise
            fault = Fault(failure.message)
            fault.line = failure.line
            raise fault from None

    def _telling_trial(self, fitter: PointerFitter) -> Trial:
        """Tries other floats until the results are finite and well-conditioned. That compiles nothing."""
        recipe, first = fitter.recipe, self._trial(fitter)
        usual = recipe.pattern
        if usual.values == "special" or Expectation(first, SIMULATED).is_evidence(0):
            return first
        for values in (each for each in _TAMER_VALUES if each != usual.values):
            recipe.pattern = replace(usual, values=values)
            trial = self._trial(fitter)
            if Expectation(trial, SIMULATED).is_evidence(0):
                self._telling_values = values if usual.values != "ties" else self._telling_values
                return trial
        recipe.pattern = usual
        return first

    def _trial(self, fitter: PointerFitter) -> Trial:
        case = replace(fitter.case(self.instance), closure=self.closure_of(fitter.recipe))
        if fitter.recipe.pattern.layout != "packed":
            case = self._without_unused(fitter, case)
        trial = simulation.trial(self.runner, fitter.kernel, case, MODE)
        if fitter.recipe.pattern.sizes == "exact":  # so it does not show that an edge is out of reach
            trial.reference.reached = {goal for goal in trial.reference.reached if goal[0] != "ragged"}
        return trial

    def _without_unused(self, fitter: PointerFitter, case: Case) -> Case:
        """Hosts pass None for the arrays that their flags leave out."""
        program, _ = fitter.prober()
        plain = (name for name, each in fitter.arrays.items() if not (each.optional or each.block))
        unused = [name for name in plain if name not in fitter.footprints and f"%{name}" not in program.used]
        if not unused:
            return case
        other = replace(case, arguments=case.arguments | dict.fromkeys(unused))
        try:
            found = self.runner.outline(fitter.kernel, other.place())
        except Failure:  # it asks for a dtype, say
            return case
        return other if found.largest_tile == program.largest_tile else case

    def aliased(self, case: Case) -> Trial | None:
        """The case with one tensor for both an input and a result, if the source is defined so."""
        kernel, arrays = self.kernel_of(case), case.arrays()
        plain = simulation.trial(self.runner, kernel, case, MODE)
        results = [name for name in plain.reference.writers if isinstance(case.arguments.get(name), ArrayInput)]
        inputs = [name for name in sorted(plain.reads) if isinstance(case.arguments.get(name), ArrayInput)]
        pairs = [(a, b) for a, b in itertools.product(inputs, results) if a != b and _are_alike(arrays[a], arrays[b])]
        for pair in pairs[:2]:
            shared = replace(arrays[pair[0]], storage=0)
            other = replace(case, arguments=case.arguments | dict.fromkeys(pair, shared), is_probe=True)
            try:  # within a block, only one lane's accesses of an element keep their order
                return simulation.trial(self.runner, kernel, other, replace(MODE, checks_barriers=True))
            except Fault:
                continue
        return None


def _are_alike(a: ArrayInput, b: ArrayInput) -> bool:
    return is_float(a.dtype) and (a.dtype, a.shape, a.strides, a.offset) == (b.dtype, b.shape, b.strides, b.offset)
