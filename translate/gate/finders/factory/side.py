"""What a worker does for one side of a program's comparison, in the simulator or on the GPU. It judges nothing."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from translate.core.facts import KernelFacts
from translate.core.failure import Failure, describe, line_in
from translate.gate import examples, simulation, tensors, timing
from translate.gate.case import Array, Case, Outcome, Trial, changed_values
from translate.gate.finders.factory import calling, real_calls
from translate.gate.finders.factory.building import Builder, Built
from translate.gate.finders.factory.explorer import Explorer
from translate.gate.finders.factory.harvest import Harvester  # noqa: F401 (a worker serves it)
from translate.gate.finders.factory.outline import Seed
from translate.gate.toolkits import Mode, Run, runner_for, stages
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import factories
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.simulators.machine import Goal, Grid
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable
from translate.workers import fake_cuda, loading

PRELOAD = ("triton.language", "translate.gate.toolkits.triton.target", "torch.fx.experimental.symbolic_shapes")
_EXAMPLE_MODE = Mode(blocks=simulation.SAMPLED_BLOCKS)
_CALLS_KEPT = 8  # of each program, from the examples


# These two stand for the classes of the same names in `gate.side`, which a crew asks its workers for by name.
def SimulatedSide(subject: loading.Subject, arch: str, whole: bool, is_source: bool) -> "_Side":
    fake_cuda.install(arch)
    return (_SimulatedSource if is_source else _SimulatedTarget)(subject, arch, whole, False)


def GpuSide(subject: loading.Subject, arch: str, whole: bool) -> "_Side":
    return (_RealTarget if subject.beside else _RealSource)(subject, arch, whole, True)


def toolkit_runs(language: str, arch: str) -> bool:
    """Whether TileLang can run any kernel on this GPU and driver."""
    try:
        _run_trivial_kernel()
    except Exception:
        return False
    return True


def _run_trivial_kernel() -> None:
    factories.trivial_kernel().real(torch.zeros(1, device="cuda"))
    torch.cuda.synchronize()


class _Side:
    def __init__(self, subject: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        self.subject, self.arch, self.on_gpu = subject, arch, on_gpu
        self._has_launched = False
        stages.folder = subject.dump
        # A translation's host code may call into files that are still in the source language.
        factories.watch(self.on_call, searches=on_gpu)
        with self.blaming("load"):
            self.module = loading.load_functions(subject, subject.kernels, whole)

    @contextlib.contextmanager
    def blaming(self, kind: str) -> Iterator[None]:
        try:
            yield
        except (Failure, Fault, Unreadable):
            raise
        except (Exception, SystemExit) as error:
            kind = "fault" if "CUDA error" in str(error) or "CUDA_ERROR_ILLEGAL" in str(error) else kind
            raise Failure(kind, describe(error)[:600], line_in(error, self.subject.path)) from None

    def on_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        if self.on_gpu:
            return kernel.real(*arguments)
        # Hardware forgives a source some of what is undefined.
        return real_calls.simulate(kernel, arguments, replace(_EXAMPLE_MODE, lenient=True))[0]

    def example(self, expression: str) -> dict[str, Array]:
        return examples.evaluate(self.module, expression)

    def has_launched(self) -> bool:
        return self._has_launched


class _SimulatedSource(_Side):
    def __init__(self, subject: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        self._recorded: dict[str, dict[str, Case]] = {}
        self._is_whole_so_far = True  # no earlier call was sampled, so this one's inputs are the real ones
        tilelang_simulator.watch_lines(str(subject.path))
        super().__init__(subject, arch, whole, on_gpu)

    def on_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        if kernel.code and kernel.code.co_filename == str(self.subject.path):
            kept = self._recorded.setdefault(kernel.code.co_name, {})
            if len(kept) < _CALLS_KEPT:
                case = real_calls.as_case(kernel, arguments, self._is_whole_so_far)
                kept.setdefault(f"{case.instance} {case.program and case.program.setting}", case)
        result, is_whole = real_calls.simulate(kernel, arguments, replace(_EXAMPLE_MODE, lenient=True))
        self._is_whole_so_far &= is_whole
        return result

    def recorded(self, name: str) -> list[Case]:
        return list(self._recorded.get(name, {}).values())

    def simulate(self, kernel: factories.Kernel, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        return tilelang_simulator.simulate(kernel.prim_func, arguments, mode, str(self.subject.path))

    def start(self, facts: KernelFacts, seeds: list[Seed]) -> bool:
        """Turns to a program. Returns whether any arguments were found that make it."""
        self._builder = Builder(self.module, self.subject.path, facts)
        if found := self._builder.start(seeds):
            self._explorer = Explorer(self, self._builder, found, seeds)
            numbers = (name for name, value in vars(self.module).items() if type(value) is int)
            if self._explorer.is_too_large() and self._builder.flow.vary(numbers):
                self._explorer = Explorer(self, self._builder, self._builder.start(seeds) or found, seeds)
        return bool(found)

    def replay(self, facts: KernelFacts, case: Case) -> Trial | None:
        return self._explorer.replay(case)

    def attempt(self, number: int, gaps: list[Goal], tested: set[str]) -> list[Trial]:
        return self._explorer.attempt(number, gaps, tested)

    def undefined_branches(self) -> set[Goal]:
        return self._explorer.branches.hopeless()

    def can_probe(self, tested: set[str]) -> bool:
        return self._explorer.branches.peek_probe(tested) is not None

    def objection(self, facts: KernelFacts, instance: int) -> tuple[str, int]:
        return self._builder.objection

    def realistic(self, facts: KernelFacts, instance: int, budget: int) -> Case:
        return self._explorer.realistic(budget // 2)[0]

    def to_build(self) -> tuple[list[Case], bool]:
        """The cases to compile, of which the first that the source fits counts; and whether it multiplies matrices."""
        return self._explorer.realistic(0), self._explorer.first.outline.has_dot

    def _lowered(self, built: Built) -> tilelang_compiler.Lowered:
        return tilelang_compiler.lower(
            built.kernel.prim_func, self.arch, built.kernel.pass_configs, str(self.subject.path)
        )

    def build(self, case: Case) -> bytes:
        assert case.program
        return tilelang_compiler.build(self._lowered(self._builder.require(case.program.setting)))

    def refuses_only(self, case: Case) -> bool:
        """Whether the source's compiler rejects this case, though it takes the program as the user makes it."""
        assert case.program
        try:
            self._lowered(self._builder.require(case.program.setting))
        except Failure:
            with contextlib.suppress(Failure):
                return bool(self._lowered(self._explorer.first))
        return False


class _Target(_Side):
    def __init__(self, subject: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        try:
            self.runner = runner_for(subject.language, str(subject.path), arch, on_gpu, True)
        except ImportError as error:
            raise Failure("environment", f"{subject.language} cannot be imported: {error}") from None
        super().__init__(subject, arch, whole, on_gpu)
        self.runner.adopt(self.module, ())

    def program(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        assert case.program
        return calling.translated(self.module, case.program)

    def example(self, expression: str) -> dict[str, Array]:
        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            self._has_launched = True
            if self.on_gpu:
                self.runner.launch(kernel, stream, grid, arguments)
            else:
                self.runner.simulate(kernel, tensors.as_grid(grid), self.as_arrays(kernel, arguments), _EXAMPLE_MODE)

        with self.launching(on_launch):
            return super().example(expression)

    def as_arrays(self, kernel: Any, arguments: Sequence[Any]) -> dict[str, Any]:
        named = dict(zip(self.runner.parameters(kernel), arguments, strict=False))
        return tensors.as_arrays(named)

    @contextlib.contextmanager
    def launching(self, on_launch: Callable[..., None]) -> Iterator[None]:
        self.runner.intercept(on_launch)
        try:
            yield
        finally:
            self.runner.intercept(None)


class _SimulatedTarget(_Target):
    def run(self, case: Case, tunes: bool, falls_back: bool = False) -> Outcome:
        mode = Mode(blocks=case.blocks, checks_barriers=True, tunes=tunes, falls_back=falls_back)
        placed = case.place()
        outcome = Outcome({})
        arrays = {name: placed[name] for name in case.arrays()}

        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            run = self.runner.simulate(kernel, tensors.as_grid(grid), self.as_arrays(kernel, arguments), mode)
            _add_run(outcome, run, arrays)

        with self.launching(on_launch), self.blaming("rejected"):
            calling.call_into(self.program(case), case, tensors.as_tensors(placed))
        outcome.values = changed_values(case, arrays, list(outcome.writers))
        return outcome

    def build(self, case: Case) -> list[bytes]:
        built: list[bytes] = []
        placed = case.place()

        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            built.append(self.runner.build(kernel, self.as_arrays(kernel, arguments)))

        with self.launching(on_launch), self.blaming("rejected"):
            self.program(case)(tensors.as_tensors(placed))
        return built


def _add_run(outcome: Outcome, run: Run, arrays: dict[str, Array]) -> None:
    """Adds one launch to a program's outcome. The launch has its own names and shapes for the program's `arrays`."""
    outcome.goals |= run.goals
    outcome.reached |= run.trace.reached
    outcome.has_fallback |= run.has_fallback
    outcome.has_variant |= run.has_variant
    for parameter, view in run.memory.arrays.items():
        place = view.ctypes.data, view.size
        name = next((name for name, array in arrays.items() if (array.ctypes.data, array.size) == place), None)
        if name and (lines := run.memory.writers(parameter)) is not None:
            lines = lines.reshape(arrays[name].shape)
            outcome.writers[name] = np.where(lines, lines, outcome.writers.get(name, 0))


class _Real(_Side):
    def program(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        raise NotImplementedError

    def run(self, case: Case, tunes: bool) -> Outcome:
        os.environ["DISABLE_AUTOTUNE"] = "0" if tunes else "1"
        placed = tensors.OnDevice(case)
        with self.blaming("rejected"):
            calling.call_into(self.program(case), case, placed.arguments)
            torch.cuda.synchronize()
        return placed.outcome()

    def prepare(self, name: str, case: Case | None) -> str | None:
        """Gets ready to time a case. Returns what it is."""
        if not case:
            return None
        os.environ["DISABLE_AUTOTUNE"] = "0"
        self._timed: Any = None  # frees the last one's memory
        with self.blaming("rejected"):
            self._timed = run, arguments = self.program(case), tensors.OnDevice(case).arguments
            run(arguments)
            torch.cuda.synchronize()
        return str(case)

    def time(self, runs: int) -> tuple[list[float], float]:
        run, arguments = self._timed
        return timing.measure(lambda: run(arguments), arguments.values(), runs)


class _RealTarget(_Target, _Real):
    pass


class _RealSource(_Real):
    def __init__(self, subject: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        super().__init__(subject, arch, whole, on_gpu)
        self._kernels: dict[str, factories.Kernel] = {}

    def try_toolkit(self) -> None:
        """Fails where the toolkit cannot run any kernel on this GPU or driver."""
        with self.blaming("rejected"):
            _run_trivial_kernel()

    def program(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        program = case.program
        assert program
        if (key := f"{program} {program.setting}") not in self._kernels:
            self._kernels[key] = factories.remake(self.module, program)
        real = self._kernels[key].real
        return lambda arguments: real(*(value for name, value in arguments.items() if name not in program.returns))
