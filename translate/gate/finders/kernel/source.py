"""A simulated file of source kernels in a worker. It searches for cases, and finds their right answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from translate.core.assumptions import Assumptions
from translate.core.facts import KernelFacts
from translate.core.resources import rules
from translate.gate import simulation, tensors
from translate.gate.branches import StaticBranches
from translate.gate.case import Case
from translate.gate.finders.kernel import settings
from translate.gate.finders.kernel.explorer import MODE, Explorer
from translate.gate.finders.kernel.gaps import GapSearch
from translate.gate.finders.kernel.scaling import Scaler
from translate.gate.finders.kernel.side import KernelSide, by_name
from translate.gate.observation import Trial
from translate.gate.side import EXAMPLE_MODE
from translate.gate.toolkits import Mode
from translate.simulators.machine import Goal
from translate.workers import loading

_LAUNCHES_KEPT = 8  # of each kernel, from the examples


class KernelSource(KernelSide):
    explorer_kind: type[Explorer] = Explorer
    gap_search_kind: type[GapSearch] = GapSearch

    def __init__(self, file: loading.Subject, arch: str, whole: bool) -> None:
        super().__init__(file, arch, whole, on_gpu=False)
        self._translation = ""
        self._assumptions = Assumptions()
        self._recorded: dict[str, dict[str, Case]] = {}
        self._is_whole_so_far = True  # no earlier launch was sampled, so this one's inputs are the real ones
        self._explorers: dict[tuple[int, int, bool], Explorer] = {}
        self._gap_searches: dict[Explorer, GapSearch] = {}
        self._scalers: dict[Explorer, Scaler] = {}
        self._usual_explorers = self._explorers

    def configure(self, changes: list[settings.Change]) -> None:
        super().configure(changes)
        self._explorers = {} if changes else self._usual_explorers

    def _on_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        if identity := self.runner.identify(kernel):
            kept = self._recorded.setdefault(identity[0], {})
            if len(kept) < _LAUNCHES_KEPT:
                named = by_name(self.runner, kernel, arguments)
                portable = {name: self.runner.portable(value) for name, value in named.items()}
                case = tensors.snapshot(*identity, tensors.as_grid(grid), portable)
                kept.setdefault(f"{identity} {case}", replace(case, is_real=self._is_whole_so_far))
        self._is_whole_so_far &= math.prod(grid) <= EXAMPLE_MODE.blocks
        super()._on_launch(kernel, stream, grid, arguments)

    def aim_at(self, translation: str) -> None:
        """Has generated inputs try this text's branches too. It takes no part in judging them."""
        self._translation = translation

    def assume(self, assumptions: Assumptions) -> None:
        self._assumptions = assumptions

    def _explorer(self, facts: KernelFacts, instance: int) -> Explorer:
        key = facts.location.line, instance, facts.makes_closures
        if key not in self._explorers:
            kernels = [] if facts.makes_closures else self._instances(facts.name)[instance:]
            constants = self.runner.function_of(kernels[0]).__globals__ if kernels else vars(self.module)
            texts = self.file.path.read_bytes(), self._translation
            branches = [StaticBranches(text, facts.name, self._constants(constants)) for text in texts]
            self._explorers[key] = self.explorer_kind(self.runner, self._kernel, facts, instance, branches)
            self._explorers[key].assumptions = self._assumptions
        return self._explorers[key]

    def _constants(self, scope: Mapping[str, Any]) -> Mapping[str, Any]:
        """A module's values, as plain ones where the language wraps them."""
        return scope

    def first_lines(self, name: str) -> list[int]:
        """Where each instance of that name is defined."""
        return [self.runner.function_of(kernel).__code__.co_firstlineno for kernel in self._instances(name)]

    def recorded(self, name: str) -> list[Case]:
        return list(self._recorded.get(name, {}).values())

    def replay(self, facts: KernelFacts, case: Case) -> Trial:
        explorer, mode = self._explorer(facts, case.instance), Mode(blocks=case.blocks)
        return explorer.with_influence(simulation.trial(self.runner, self._kernel(case), case, mode), mode)

    def with_leeway(self, trial: Trial) -> Trial:
        return simulation.with_leeway(self.runner, self._kernel(trial.case), trial)

    def retry(self, case: Case) -> Trial:
        return simulation.trial(self.runner, self._kernel(case), case, replace(MODE, blocks=case.blocks))

    def attempt(self, facts: KernelFacts, instance: int, number: int) -> Trial | None:
        return self._explorer(facts, instance).attempt(number)

    def pursue(
        self, facts: KernelFacts, instance: int, source_gaps: list[Goal], target_gaps: list[Goal]
    ) -> Trial | None:
        explorer = self._explorer(facts, instance)
        if explorer not in self._gap_searches:
            self._gap_searches[explorer] = self.gap_search_kind(explorer)
        return self._gap_searches[explorer].pursue(source_gaps, target_gaps)

    def objection(self, facts: KernelFacts, instance: int) -> tuple[str, int]:
        return self._explorer(facts, instance).objection

    def realistic(self, facts: KernelFacts, instance: int, budget: int) -> Case | None:
        explorer = self._explorer(facts, instance)
        if explorer not in self._scalers:
            processors = rules("architectures")[self.arch]["processors"]
            self._scalers[explorer] = Scaler(explorer, processors)
        return self._scalers[explorer].case(budget)
