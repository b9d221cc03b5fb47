"""A file of source factories in a worker. In the simulator it searches for cases, and finds their right answers."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from translate.core.assumptions import Assumptions
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import simulation
from translate.gate.case import Case
from translate.gate.finders.factory import calling, real_calls
from translate.gate.finders.factory.building import Builder, Built
from translate.gate.finders.factory.explorer import Explorer
from translate.gate.finders.factory.outline import Seed
from translate.gate.observation import CallLog, Observation, Trial
from translate.gate.side import EXAMPLE_MODE, LaunchSide
from translate.gate.toolkits import Mode, Run
from translate.gate.toolkits.tilelang import compiler, factories, instructions, simulator
from translate.simulators.machine import Goal, Grid
from translate.workers import loading

PRELOAD = ("translate.gate.finders.factory.side", "torch.fx.experimental.symbolic_shapes")
_CALLS_KEPT = 8  # of each program, from the examples

_TRIES_AGAINST = 4


class FactorySource(LaunchSide):
    def __init__(self, file: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        """With `whole`, its host code is loaded too."""
        super().__init__(file, arch, on_gpu)
        self._recorded: dict[str, dict[str, Case]] = {}
        self._is_whole_so_far = True  # no earlier call was sampled, so this one's inputs are the real ones
        self._compiled: dict[str, factories.Kernel] = {}
        self._lacking = ""
        if not on_gpu:
            simulator.watch_lines(str(file.path))
        factories.watch(self._on_call, searches=on_gpu)
        with self.blaming("load"):
            self.module = loading.load_functions(file, file.kernels, whole)

    def _on_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        if self.on_gpu:
            instructions.require(kernel.prim_func, self.arch)
            return kernel.real(*arguments)
        if kernel.code and kernel.code.co_filename == str(self.file.path):
            kept = self._recorded.setdefault(kernel.code.co_name, {})
            if len(kept) < _CALLS_KEPT:
                case = real_calls.as_case(kernel, arguments, self._is_whole_so_far)
                kept.setdefault(f"{case.instance} {case.program and case.program.setting}", case)
        # Hardware forgives a source some of what is undefined.
        result, is_whole = real_calls.simulate(kernel, arguments, replace(EXAMPLE_MODE, lenient=True))
        self._is_whole_so_far &= is_whole
        return result

    def recorded(self, name: str) -> list[Case]:
        return list(self._recorded.get(name, {}).values())

    def simulate(self, kernel: factories.Kernel, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        self._lacking = self._lacking or instructions.lacking(kernel.prim_func, self.arch)
        return simulator.simulate(kernel.prim_func, arguments, mode, str(self.file.path))

    def lacking(self) -> str:
        """Instructions that the program has used, and that the card does not have."""
        return self._lacking

    def _simulate(self, case: Case, mode: Mode) -> Observation:
        return simulation.simulate(self, self._built(case).kernel, case, mode)[0]

    def start(self, facts: KernelFacts, seeds: list[Seed], assumptions: Assumptions) -> bool:
        """Turns to a program. Returns whether any arguments were found that make it."""
        self._lacking = ""
        self._builder = Builder(self.module, self.file.path, facts, assumptions)
        if found := self._builder.start(seeds):
            self._explorer = Explorer(self, self._builder, found, seeds)
            numbers = (name for name, value in vars(self.module).items() if type(value) is int)
            if self._explorer.is_too_large() and self._builder.flow.vary(numbers):
                self._explorer = Explorer(self, self._builder, self._builder.start(seeds) or found, seeds)
        return bool(found)

    def case_against(self, facts: KernelFacts, seeds: list[Seed], condition: str) -> Case | None:
        """One that breaks a condition, if that is about the program. Afterwards the side has to `start` again."""
        assumptions = Assumptions([condition])
        if not self.start(facts, seeds, Assumptions()):
            return None
        for number in range(_TRIES_AGAINST):
            for trial in self.attempt(number, [], set()):
                answers = assumptions.answers(trial.case.sizes())
                if not answers.get(condition):
                    return trial.case if answers else None
        return None

    def replay(self, case: Case) -> Trial | None:
        return self._explorer.replay(case)

    def runnable(self, call: Case) -> Case:
        return self._explorer.runnable(call)[1]

    def with_leeway(self, trial: Trial) -> Trial:
        return simulation.with_leeway(self, self._built(trial.case).kernel, trial)

    def retry(self, case: Case) -> Trial:
        return self._explorer.trial(self._built(case), case)

    def attempt(self, number: int, gaps: list[Goal], tested: set[str]) -> list[Trial]:
        return self._explorer.attempt(number, gaps, tested)

    def undefined_branches(self) -> set[Goal]:
        return self._explorer.branches.hopeless()

    def can_probe(self, tested: set[str]) -> bool:
        return self._explorer.branches.peek_probe(tested) is not None

    def objection(self) -> tuple[str, int]:
        return self._builder.objection

    def realistic(self, budget: int) -> Case:
        return self._explorer.realistic(budget // 2)[0]

    def to_build(self) -> tuple[list[Case], bool]:
        """The cases to compile, of which the first that the source fits counts; and whether it multiplies matrices."""
        return self._explorer.realistic(0), self._explorer.first.outline.has_dot

    def _built(self, case: Case) -> Built:
        assert case.program
        return self._builder.require(case.program.setting)

    def _lowered(self, built: Built) -> compiler.Lowered:
        arch = instructions.card_for(built.kernel.prim_func, self.arch)
        return compiler.lower(built.kernel.prim_func, arch, built.kernel.pass_configs, str(self.file.path))

    def build(self, case: Case) -> CallLog:
        built = self._built(case)
        instructions.require(built.kernel.prim_func, self.arch)
        return self._log_of(case.kernel, [compiler.build(self._lowered(built))])

    def refuses_only(self, case: Case) -> bool:
        """Whether the source's compiler rejects this case, though it takes the program as the user makes it."""
        try:
            self._lowered(self._built(case))
        except Failure:
            with contextlib.suppress(Failure):
                return bool(self._lowered(self._explorer.first))
        return False

    def try_toolkit(self) -> None:
        """Fails where the toolkit cannot run any kernel on this GPU or driver."""
        with self.blaming("rejected"):
            factories.trivial_kernel().real(torch.zeros(1, device="cuda"))
            torch.cuda.synchronize()

    def _as_function(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        program = case.program
        assert program
        if (key := f"{program} {program.setting}") not in self._compiled:
            self._compiled[key] = factories.remake(self.module, program)
        instructions.require(self._compiled[key].prim_func, self.arch)
        real = self._compiled[key].real
        return lambda arguments: real(*(value for name, value in arguments.items() if name not in program.returns))

    def _run_on_gpu(self, case: Case, arguments: dict[str, Any]) -> None:
        calling.call_into(self._as_function(case), case, arguments)
