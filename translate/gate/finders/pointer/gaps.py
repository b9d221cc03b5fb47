"""Pursues a gap in a pointer kernel's coverage. A run of the source is cheap, so it takes many small steps."""

from dataclasses import replace

from translate.gate.finders.kernel.explorer import Explorer
from translate.gate.finders.kernel.gaps import GapSearch
from translate.gate.finders.kernel.recipes import Recipe, is_array, parameters_behind
from translate.gate.finders.kernel.steering import Success
from translate.gate.finders.pointer.explorer import PointerExplorer
from translate.gate.observation import Trial
from translate.gate.toolkits import Outline

_DTYPE_BRANCH = "compile-time branch"


class PointerGapSearch(GapSearch, PointerExplorer):
    steps, keeps_arrays = 4, 1

    def __init__(self, usual: Explorer) -> None:
        super().__init__(usual)
        assert isinstance(usual, PointerExplorer)
        self.assumptions, self.compiled, self.rejected = usual.assumptions, usual.compiled, usual.rejected
        self._influential, self.keeps_flags, self.bases = usual._influential, True, usual.bases

    def note(self, recipe: Recipe, seed: int, found: Trial) -> None:
        """Later searches may start from what this one reaches."""
        known = len(self.steering.successes)
        super().note(recipe, seed, found)
        if len(self.steering.successes) > known and found.reads - self._influential:
            self._usual.steering.successes.append(self.steering.successes[-1])

    def _varied(self, base: Success, step: int) -> Recipe:
        gap, chance = self._gap, self.random.random()
        polled = tuple(each.name for each in self.facts.parameters if each.polled)
        if polled and gap.kind == "loop" and step % 2 == 0:  # it goes round only while another block has the lock
            recipe = base.recipe.copy()
            recipe.contended = polled
            return self.maker.with_other_signal(recipe) if step and recipe.signals else recipe
        if gap.kind == _DTYPE_BRANCH and step and self._is_live(base.recipe) and chance < 0.6:  # no constant decides it
            return self._with_other_dtypes(base.recipe)
        if not gap.is_in_target and gap.kind not in (_DTYPE_BRANCH, "mask edge") and step % 2 == 0:
            goal = gap.kind, gap.line
            return self.climber.climbed(self._made_live(base.recipe), base.seed, {goal}, self._involved())
        recipe = super()._varied(base, step)
        layout = base.recipe.pattern.layout if not gap.is_in_target else recipe.pattern.layout
        recipe.pattern = replace(recipe.pattern, layout="aligned" if self.maker.needs_alignment else layout)
        if chance > 0.7 or gap.is_in_target:
            self.maker.resize(recipe)
        return recipe

    def _made_live(self, start: Recipe) -> Recipe:
        gap, line = self._gap, 0 if self._gap.is_in_target else self._gap.line
        if line and gap.kind == "true branch":  # its first statement needs all that its test does
            line = min((each for each in self.facts.conditions.ways if each > line), default=line)
        return super()._made_live(self.solver.solved(start, line))

    def compiling(self, wanted: Recipe, tries: int) -> tuple[Recipe, Outline] | None:
        """The solver has seen to the tiles' sizes."""
        return PointerExplorer.compiling(self, wanted, tries)

    def _involved(self) -> set[str]:
        """The parameters behind the gap's line, and often behind the few before it, where its test may stand."""
        if self._gap.is_in_target:
            return {each.name for each in self.facts.parameters}
        count = self.random.choice((1, 3))
        earlier = sorted(line for line in self.facts.lines if line <= self._gap.line)[-count:]
        return set().union(*(parameters_behind(self.facts, line) for line in earlier))

    def _with_other_dtypes(self, start: Recipe) -> Recipe:
        recipe, involved = start.copy(), self._involved()
        holders = [each for each in self.facts.parameters if is_array(each) or each.number == "dtype"]
        holders = [each for each in holders if start.values[each.name] is not None]
        if not holders:
            return recipe
        (chosen,) = self.random.choices(holders, [1 + 4 * (p.name in involved) + 4 * bool(p.dtypes) for p in holders])
        dtype = self.maker.unusual_dtype(chosen)
        is_joint = self.random.random() < 0.5
        for each in holders:
            if each is chosen or (is_joint and start.values[each.name] == start.values[chosen.name] and not each.holds):
                recipe.values[each.name] = self.maker.as_value(each, dtype)
        return recipe
