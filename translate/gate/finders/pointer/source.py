"""A Triton source in a worker, and its translation."""

from collections.abc import Mapping
from typing import Any

from translate.core.facts import KernelFacts
from translate.gate.branches import StaticBranches
from translate.gate.case import Case
from translate.gate.finders.kernel.source import KernelSource
from translate.gate.finders.pointer.explorer import PointerExplorer
from translate.gate.finders.pointer.gaps import PointerGapSearch
from translate.gate.finders.pointer.scaling import PointerScaler
from translate.gate.observation import Trial
from translate.workers import loading


class PointerSource(KernelSource):
    explorer_kind, gap_search_kind = PointerExplorer, PointerGapSearch

    def __init__(self, file: loading.Subject, arch: str, whole: bool) -> None:
        super().__init__(file, arch, whole)
        self._pointer_scalers: dict[PointerExplorer, PointerScaler] = {}

    def _own(self, facts: KernelFacts, instance: int) -> PointerExplorer:
        explorer = self._explorer(facts, instance)
        assert isinstance(explorer, PointerExplorer)
        return explorer

    def _constants(self, scope: Mapping[str, Any]) -> Mapping[str, Any]:
        return {name: self.runner.portable(value) for name, value in scope.items() if type(value) is not tuple}

    def dead_lines(self, facts: KernelFacts) -> set[int]:
        """Those that no call can reach, given the module's values that the translation takes as fixed."""
        varied = {each.names[-1] for each in facts.settings}
        fixed = {name: value for name, value in self._constants(vars(self.module)).items() if name not in varied}
        return StaticBranches(self.file.path.read_bytes(), facts.name, fixed).dead_lines()

    def replay(self, facts: KernelFacts, case: Case) -> Trial:
        trial = super().replay(facts, case)
        if case.is_example:
            self._own(facts, case.instance).learn(trial)
        return trial

    def aliased(self, facts: KernelFacts, case: Case) -> Trial | None:
        return self._own(facts, case.instance).aliased(case)

    def realistic(self, facts: KernelFacts, instance: int, budget: int) -> Case | None:
        explorer = self._own(facts, instance)
        if explorer not in self._pointer_scalers:
            self._pointer_scalers[explorer] = PointerScaler(explorer)
        return self._pointer_scalers[explorer].case(budget)
