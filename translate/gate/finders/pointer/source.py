"""A Triton source in a worker, and its translation."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import simulation
from translate.gate.branches import StaticBranches
from translate.gate.case import Case
from translate.gate.finders.host_calls import growing
from translate.gate.finders.kernel.source import KernelSource
from translate.gate.finders.pointer import far, limits, trials
from translate.gate.finders.pointer.explorer import PointerExplorer
from translate.gate.finders.pointer.gaps import PointerGapSearch
from translate.gate.finders.pointer.scaling import PointerScaler
from translate.gate.observation import Trial
from translate.gate.toolkits import Mode
from translate.simulators.memory import Fault
from translate.workers import loading

_MOST_STEPS = 30_000  # of a guessed launch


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

    def dead_lines(self, facts: KernelFacts, flags: Mapping[str, bool]) -> set[int]:
        """Those that no call with these flags can reach, given the module's values that are taken as fixed."""
        varied = {each.names[-1] for each in facts.settings}
        fixed = {name: value for name, value in self._constants(vars(self.module)).items() if name not in varied}
        return StaticBranches(self.file.path.read_bytes(), facts.name, fixed).dead_lines(flags)

    def broken_flags(self, facts: KernelFacts, instance: int) -> dict[str, tuple[bool, int]]:
        return self._own(facts, instance).broken_flags()

    def with_new_code(self, facts: KernelFacts, instance: int) -> Trial | None:
        return self._own(facts, instance).with_new_code()

    def with_influence_of(self, facts: KernelFacts, instance: int, array: str) -> Trial | None:
        return self._own(facts, instance).with_influence_of(array)

    def replay(self, facts: KernelFacts, case: Case) -> Trial:
        trial = super().replay(facts, case)
        if case.is_example:
            self._own(facts, case.instance).learn(trial)
        return trial

    def far(self, facts: KernelFacts, instance: int, ran: Mapping[str, frozenset[int]]) -> list[Trial]:
        """`ran` has the lines that the target reached, by case."""
        explorer, found = self._own(facts, instance), []
        bases = [replace(each, lines=ran.get(str(each.case), frozenset())) for each in explorer.bases]
        for case in far.cases_of(explorer.runner, facts, bases):
            with contextlib.suppress(Fault):
                found.append(simulation.trial(self.runner, self._kernel(case), case, Mode(blocks=case.blocks)))
        return found

    def beyond_limits(self, facts: KernelFacts, instance: int) -> list[Trial]:
        return list(limits.trials_beyond(self._own(facts, instance)))

    def fit_to_time(self, facts: KernelFacts, case: Case) -> Case | None:
        """Such a launch at full size, with arrays that a GPU can safely run it on."""
        try:
            return growing.grown(self._own(facts, case.instance).runner, self._kernel(case), case)
        except (Fault, Failure):
            return None

    def aliased(self, case: Case) -> Trial | None:
        return trials.aliased(self.runner, self._kernel(case), case)

    def guessed(self, facts: KernelFacts, case: Case) -> Trial | None:
        """For a launch that the host code made of guessed arguments. None if the source is undefined on it."""
        explorer = self._own(facts, case.instance)
        kernel, mode = self._kernel(case), Mode(blocks=case.blocks, max_steps=_MOST_STEPS)
        try:
            try:
                trial = simulation.trial(self.runner, kernel, case, mode)
            except Fault as fault:
                if fault.kind != "bounds":
                    raise
                trial = simulation.trial(self.runner, kernel, growing.grown(explorer.runner, kernel, case), mode)
        except Fault:
            return None
        except Failure as failure:
            if failure.kind != "rejected":
                raise
            return None
        trial = explorer.with_influence(trial, mode)
        explorer.learn(trial)
        return trial

    def realistic(self, facts: KernelFacts, instance: int, budget: int) -> Case | None:
        explorer = self._own(facts, instance)
        if explorer not in self._pointer_scalers:
            self._pointer_scalers[explorer] = PointerScaler(explorer)
        return self._pointer_scalers[explorer].case(budget)
