"""Runs emitted TileLang kernels, always through their launchers: for real, or by simulating what those compile."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import tilelang
import torch
from tilelang import tvm

from translate.core.failure import Failure, describe, line_in
from translate.gate import tensors
from translate.gate.case import Array, named_arrays, same_bits
from translate.gate.toolkits import Mode, Run, as_variant, moving_options, stages, unplanned
from translate.gate.toolkits.launchers import LauncherRunner, launcher_class
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.gate.toolkits.tilelang.stand_in import Compiled, StandIn
from translate.simulators.machine import Grid, Trace
from translate.simulators.memory import Fault, Memory
from translate.simulators.ssa import Unreadable
from translate.workers import fake_cuda


class TileLangTargetRunner(LauncherRunner):
    own_decorators = 1

    def __init__(self, file: str, arch: str, on_gpu: bool) -> None:
        super().__init__()
        self._file, self._arch = file, arch
        self._stand_in = None if on_gpu else StandIn(file, arch, self._called)
        self._job: tuple[dict[str, Array], Mode] | None = None
        self._runs: list[Run] = []
        self._last: Compiled | None = None

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        if self._real_call is None:  # from here on, launchers are noted in the order in which they are made
            kind = launcher_class(module)
            make = kind.__init__

            def remember(launcher: Any, *args: Any, **kwargs: Any) -> None:
                make(launcher, *args, **kwargs)
                self._launchers[id(launcher)] = launcher

            kind.__init__ = remember
        super().adopt(module, names)

    def functions(self, name: str) -> list[Any]:
        return [launcher for launcher in self._launchers.values() if launcher.__name__ == name]

    def function_in(self, launcher: Any) -> Any:
        return launcher._pyfunc

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        self._real_call(kernel, stream, grid, *map(self.native, arguments))

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        os.environ["DISABLE_AUTOTUNE"] = "0" if mode.tunes else "1"
        moves_blocks = moving_options(kernel, grid, mode, {"stages", "threads"})
        if mode.falls_back:
            kernel, mode = as_variant(kernel, mode, moves_blocks)
        arrays = dict(named_arrays(arguments, np.ndarray))
        self._job = arrays, mode
        self._runs = []
        has_forms = "scope" in kernel.spec.get("takes", "")  # its tiles move to shared memory if layouts conflict
        purpose = "tune" if mode.tunes else "simulate"
        if mode.falls_back and has_forms:
            purpose = "fall back"
        try:
            self._call(kernel, grid, arguments, purpose)
        finally:
            self._job = None
        if not self._runs and 0 in grid:
            return Run(Memory(arrays, virtual=False), Trace())
        if len(self._runs) != 1:
            raise Fault(f"the launcher ran the kernel {len(self._runs)} times")
        return replace(self._runs[0], has_variant=has_forms or bool(moves_blocks))

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        os.environ["DISABLE_AUTOTUNE"] = "1"
        self._call(unplanned(kernel), (1, 1, 1), arguments, "build")
        assert self._last and self._last.lowered
        lowered = self._last.lowered
        return stages.keep(kernel.__name__, lambda: lowered.stages, tilelang_compiler.build(lowered))

    def _called(self, compiled: Compiled, values: tuple[Any, ...]) -> None:
        self._last = compiled
        if self._job is None or (fake_cuda.is_timing() and not self._job[1].tunes):
            return
        arrays, mode = self._job
        function = _simplified(compiled.function)
        program = tilelang_simulator.program_of(function, self._file)
        named = dict(zip((each.name for each in program.parameters), values, strict=True))
        named = tensors.as_arrays(named)
        alignment = tilelang_compiler.alignment(self._arch, compiled.settings)
        for name, array in named_arrays(named, np.ndarray):
            if array.size and array.ctypes.data % alignment:
                raise Fault(f"the kernel was compiled for `{name}` aligned to {alignment} bytes, and it is not")

        def run(**changes: Any) -> Run:
            return tilelang_simulator.simulate(function, named, replace(mode, **changes), self._file, arrays)

        if fake_cuda.is_timing():  # one timed run is enough to show whether tuning touches the caller's arrays
            run(lenient=True)
            self._job = arrays, replace(mode, tunes=False)
            return
        changing = [*arrays.values()] if program.scope.pointers else [named[name] for name in program.written]
        found = _without_leaks(run, [each for each in changing if each is not None]) if mode.checks_barriers else run()
        found.goals = {goal for goal in found.goals if goal[0] != "mask edge"} | compiled.goals
        found.trace.reached |= compiled.reached
        self._runs.append(found)

    def _call(self, kernel: Any, grid: Grid, arguments: dict[str, Any], purpose: str) -> None:
        assert self._stand_in
        self._stand_in.begin(purpose)
        as_tensors = tensors.as_tensors(arguments)
        try:
            self.launch(kernel, torch.cuda.current_stream(), grid, list(as_tensors.values()))
        except (Failure, Fault, Unreadable):
            raise
        except Exception as error:  # a kernel's factory may raise any kind
            cause = error.__cause__ or error
            if isinstance(cause, Failure):
                raise cause from None
            raise Failure("rejected", describe(cause)[:600], line_in(cause, self._file)) from None


@lru_cache(64)
def _simplified(function: Any) -> Any:
    """TileLang's first rewrites treat floats as real numbers: `x - x` becomes 0 even for NaN."""
    # Its proofs about integers are slow, and add nothing.
    with tvm.transform.PassContext(config={"arith.z3_rlimit": 1}):
        return tilelang.transform.Simplify()(tvm.IRModule({"main": function}))["main"]


def _without_leaks(run: Callable[..., Run], changing: list[Array]) -> Run:
    """Where the kernel met undefined values, runs it again with others in their place."""
    before = [np.array(array) for array in changing]
    found = run()
    if not (changing and found.trace.met_unspecified):
        return found
    after = [np.array(array) for array in changing]
    for unspecified in (3, -3):
        for array, values in zip(changing, before, strict=True):
            array[...] = values
        run(unspecified=unspecified)
        if not all(same_bits(array, values).all() for array, values in zip(changing, after, strict=True)):
            raise Fault("a value that was never written, or that TileLang leaves open, reaches the output")
    return found
