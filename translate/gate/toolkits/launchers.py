"""All that the gate knows of an emitted file's launchers, which are alike in every target.

A launcher always runs as it is written. Without a GPU, its language's `Toolkit` catches what it launches.
"""

import contextlib
import gc
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import torch

from translate.core.failure import Failure, Reportable, describe, lack_of_memory, line_in
from translate.gate import tensors
from translate.gate.case import DTypeInput, named_arrays
from translate.gate.toolkits import Mode, OnLaunch, Run, stages
from translate.gate.toolkits.launches import Built, Launch, Toolkits, toolkit_of
from translate.simulators.machine import Grid, Trace
from translate.simulators.memory import Fault, Memory
from translate.workers import fake_cuda

_HAS_TMA, _LACKS_TMA = (9, 0), (8, 0)  # compute capabilities
_COMPILER_HINTS = {"num_stages", "stages", "threads", "ALLOW_TMA"}  # tuned options that leave each block its work


class Variant:
    """The one hook into a launcher's tuning: the form of a kernel that differs most from its first choice."""

    def __init__(self, launcher: Any, may_move_blocks: bool) -> None:
        spec = launcher.spec
        self._launcher = launcher
        # These renumber or multiply the blocks.
        self.moving_options = set(spec.get("tuned", {})) - _COMPILER_HINTS if may_move_blocks else set()
        self.moves_tiles = "scope" in spec.get("takes", "")  # from fragments to shared memory, if layouts conflict
        self.restores_checks = "inside" in spec  # of bounds, which the first choice skips where it can

    def launcher(self) -> Any:
        """A copy that takes this form."""
        copy = _unplanned(self._launcher)
        copy.spec["tuned"] = copy.spec.get("tuned", {}) | {name: [2] for name in self.moving_options}
        copy.spec.pop("inside", None)
        if self.moves_tiles:
            offered = copy.choices
            copy.choices = lambda *args: offered(*args) | {"scope": ["shared.dyn"]}
        return copy


def _unplanned(launcher: Any) -> Any:
    """A copy that remembers no earlier call."""
    copy = launcher.replace_hints()
    copy.plans, copy.tuned, copy.compiled = {}, {}, {}
    return copy


def _launcher_class(module: ModuleType) -> Any:
    """It has another name in a file that uses its own."""
    classes = (each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__)
    return next(each for each in classes if hasattr(each, "replace_hints") and hasattr(each, "plan"))


@contextlib.contextmanager
def _offering_tma(is_offered: bool) -> Iterator[None]:
    """The file may come to run on another card than --arch, so it is simulated both with TMA and without."""
    ask = torch.cuda.get_device_capability
    capability = max(ask(), _HAS_TMA) if is_offered else _LACKS_TMA
    torch.cuda.get_device_capability = lambda *args: capability
    try:
        yield
    finally:
        torch.cuda.get_device_capability = ask


class LauncherRunner:
    def __init__(self, language: str, file: str, arch: str, on_gpu: bool) -> None:
        self._file, self._toolkit = file, toolkit_of(language)
        self.own_decorators = 1 + self._toolkit.decorators
        self._toolkits = None if on_gpu else Toolkits(arch, emitted=file)
        if self._toolkits:
            self._toolkits.install_only(language)
        self._launchers: list[Any] = []  # in the order in which they were made, without copies
        self._on_launch: OnLaunch | None = None
        self._real_call: Any = None
        gc.disable()  # a launcher that a factory dropped stays findable until `adopt`

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        if self._real_call is None:
            kind = _launcher_class(module)
            oldest_first = (each for generation in (2, 1, 0) for each in gc.get_objects(generation))
            self._launchers = [each for each in oldest_first if type(each) is kind and each._pyfunc is each]
            self._watch(kind)
        gc.enable()

    def _watch(self, kind: Any) -> None:
        make, self._real_call = kind.__init__, kind.__call__

        def remember(launcher: Any, *args: Any, **kwargs: Any) -> None:
            make(launcher, *args, **kwargs)
            self._launchers.append(launcher)

        def call(launcher: Any, stream: Any, grid: Any, *arguments: Any) -> None:
            if self._on_launch:
                with fake_cuda.apart():
                    self._on_launch(launcher, stream, grid, arguments)
            else:
                self._real_call(launcher, stream, grid, *arguments)

        kind.__init__, kind.__call__ = remember, call

    def instances(self, name: str) -> list[Any]:
        return [launcher for launcher in self._launchers if launcher.__name__ == name]

    def identify(self, kernel: Any) -> tuple[str, int] | None:
        return kernel.__name__, self.instances(kernel.__name__).index(kernel._pyfunc)

    def forget_values(self) -> None:
        for launcher in self._launchers:
            if captured := getattr(launcher, "captured", None):
                for cache in (captured.seen, captured.readers, captured.readings, launcher.plans):
                    cache.clear()

    def limited_compiler(self) -> AbstractContextManager[None]:
        """A translation has to compile for every case, however long that takes."""
        return nullcontext()

    def parameters(self, kernel: Any) -> list[str]:
        return list(kernel.names)

    def native(self, value: Any) -> Any:
        return getattr(torch, value.name) if isinstance(value, DTypeInput) else value

    def intercept(self, on_launch: OnLaunch | None) -> None:
        self._on_launch = on_launch

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        try:
            self._real_call(kernel, stream, grid, *map(self.native, arguments))
        except Exception as error:
            if rejection := self._toolkit.rejection(error, self._file):
                raise rejection from None
            raise

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        assert self._toolkits
        # A sample of moved blocks would no longer match the source's.
        variant = Variant(kernel, may_move_blocks=math.prod(grid) <= mode.blocks)
        mode = replace(mode, poisons=True)
        if mode.falls_back:
            kernel = variant.launcher()
            mode = replace(mode, blocks=2 * mode.blocks) if variant.moving_options else mode
        runs: list[Run] = []

        def run(launch: Launch) -> None:
            if fake_cuda.is_timing():  # on copies, which shows only whether tuning touches the caller's arrays
                launch.simulate(replace(mode, lenient=True))
            else:
                # A launcher may split each block along a free last axis.
                parts = max(launch.grid[2], 1) if launch.grid and grid[2] == 1 else 1
                runs.append(launch.simulate(replace(mode, parts=parts)))

        self._toolkits.infers_layouts = not (mode.tunes or (mode.falls_back and variant.moves_tiles))
        with _offering_tma(not mode.falls_back):
            self._call(kernel, grid, arguments, run, mode.tunes)
        if not runs and 0 in grid:
            return Run(Memory(dict(named_arrays(arguments, np.ndarray)), virtual=False), Trace())
        if len(runs) != 1:
            raise Fault(f"the launcher ran the kernel {len(runs)} times")
        (found,) = runs
        found.goals = {goal for goal in found.goals if goal[0] != "mask edge"}  # those that can be met are the source's
        found.has_fallback |= variant.restores_checks
        found.has_variant = bool(variant.moving_options) or variant.moves_tiles
        return found

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        assert self._toolkits
        built: list[Built] = []
        self._toolkits.builds = True
        try:
            self._call(_unplanned(kernel), (1, 1, 1), arguments, lambda launch: built.append(launch.build()), False)
        finally:
            self._toolkits.builds = False
        return stages.keep(kernel.__name__, built[-1].print_stages, built[-1].binary)

    def _call(
        self, kernel: Any, grid: Grid, arguments: dict[str, Any], on_launch: Callable[[Launch], None], tunes: bool
    ) -> None:
        """Calls a launcher with tensors on the memory of these arrays."""
        assert self._toolkits
        os.environ["DISABLE_AUTOTUNE"] = "0" if tunes else "1"
        self._toolkits.begin(on_launch, given=dict(named_arrays(arguments, np.ndarray)))
        try:
            self.launch(kernel, torch.cuda.current_stream(), grid, list(tensors.as_tensors(arguments).values()))
        except (Failure, Reportable):
            raise
        except Exception as error:  # the file's own code builds a kernel, and may raise any kind
            if lack_of_memory(error):
                raise
            cause = error.__cause__ or error
            if isinstance(cause, Failure):
                raise cause from None
            raise Failure("rejected", describe(cause)[:600], line_in(cause, self._file)) from None
        finally:
            self._toolkits.begin(lambda launch: None)
            self._toolkits.infers_layouts = False
