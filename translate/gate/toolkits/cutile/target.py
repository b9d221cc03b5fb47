"""Runs emitted cuTile kernels, always through their launchers: for real, or by simulating what those launch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cuda.tile as ct
import numpy as np
import torch

from translate.core.failure import Failure, describe
from translate.gate import tensors
from translate.gate.case import map_arrays
from translate.gate.toolkits import Mode, Run, as_variant, moving_options, unplanned
from translate.gate.toolkits.cutile.source import CuTileRunner
from translate.gate.toolkits.launchers import LauncherRunner
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault
from translate.workers import fake_cuda

OnKernel = Callable[[Any, Grid, dict[str, Any]], None]  # cuTile's own kernel, the grid, and the arguments by name
_ERRORS = (RuntimeError, TypeError, ValueError, LookupError, AttributeError, AssertionError, ArithmeticError)


class CuTileTargetRunner(LauncherRunner):
    def __init__(self, file: str, arch: str, on_gpu: bool) -> None:
        super().__init__()
        self._kernels = CuTileRunner(file, arch, on_gpu)

    def functions(self, name: str) -> list[Any]:
        return [kernel._pyfunc for kernel in self._kernels.instances(name)]

    def function_in(self, launcher: Any) -> Any:
        return launcher.kernel._pyfunc

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        try:
            self._real_call(kernel, stream, grid, *map(self.native, arguments))
        except ct.TileError as error:
            raise self._kernels.rejection(error) from None

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        os.environ["DISABLE_AUTOTUNE"] = "0" if mode.tunes else "1"
        mode = replace(mode, checks_barriers=False, poisons=True)  # cuTile orders a block's accesses itself
        moves_blocks = moving_options(kernel, grid, mode, {"ALLOW_TMA"})
        if mode.falls_back:
            kernel, mode = as_variant(kernel, mode, moves_blocks)
            kernel.spec.pop("inside", None)
        runs: list[Run] = []
        timed: list[Run] = []

        def run(inner: Any, blocks: Grid, named: dict[str, Any]) -> None:
            if not fake_cuda.is_timing():
                runs.append(self._kernels.simulate(inner, blocks, named, mode))
            elif not timed:  # one timed run is enough to show whether tuning touches the caller's arrays
                timed.append(self._kernels.simulate(inner, blocks, named, replace(mode, lenient=True)))

        self._call(kernel, grid, arguments, run)
        if not runs and 0 in grid:
            self._call(kernel, (1, 1, 1), arguments, lambda inner, _, named: run(inner, grid, named))
        if len(runs) != 1:
            raise Fault(f"the launcher ran the kernel {len(runs)} times")
        # cuTile checks an array's edges itself. Those that can be met are the source's goals.
        runs[0].goals = {goal for goal in runs[0].goals if goal[0] != "mask edge"}
        return replace(runs[0], has_variant=bool(moves_blocks), has_fallback="inside" in kernel.spec)

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        os.environ["DISABLE_AUTOTUNE"] = "1"
        built: list[bytes] = []
        self._call(
            unplanned(kernel),
            (1, 1, 1),
            arguments,
            lambda inner, _, named: built.append(self._kernels.build(inner, named)),
        )
        return built[0]

    def _call(self, kernel: Any, grid: Grid, arguments: dict[str, Any], on_kernel: OnKernel) -> None:
        given: dict[int, Any] = {}  # so that the simulator works on the caller's very arrays

        def as_tensor(name: str, array: Any) -> torch.Tensor:
            tensor = tensors.as_tensor(array)
            given[id(tensor)] = array
            return tensor

        def as_array(name: str, tensor: torch.Tensor) -> Any:
            return given[id(tensor)] if id(tensor) in given else tensors.as_array(tensor)

        def launched(stream: Any, blocks: Sequence[int], inner: Any, values: Sequence[Any]) -> None:
            named = dict(zip(self._kernels.parameters(inner), values, strict=True))
            on_kernel(inner, tensors.as_grid(blocks), map_arrays(named, torch.Tensor, as_array))

        as_tensors = map_arrays(arguments, np.ndarray, as_tensor)
        outer, ct.launch = ct.launch, launched
        try:
            self.launch(kernel, torch.cuda.current_stream(), grid, list(as_tensors.values()))
        except _ERRORS as error:
            raise Failure("rejected", describe(error)) from error
        finally:
            ct.launch = outer
