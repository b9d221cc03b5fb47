"""Runs an emitted file's kernels through their launch functions, which are alike in every target.

A launch function always runs as it is written. Without a GPU, its language's `Toolkit` catches what it launches.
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
from translate.core.vendors import is_ascend
from translate.gate import tensors
from translate.gate.case import DTypeInput, map_arrays, named_arrays
from translate.gate.toolkits import Mode, OnLaunch, Run, Runner, stages
from translate.gate.toolkits.launches import Built, Launch, Toolkits, toolkit_of
from translate.gate.toolkits.variants import SupportCode, Variants
from translate.simulators.machine import Grid, Trace, can_launch
from translate.simulators.memory import Fault, Memory, span
from translate.workers import fake_cuda

_HAS_TMA, _LACKS_TMA = (9, 0), (8, 0)  # compute capabilities


def _written(run: Run, arguments: dict[str, Any]) -> list[str]:
    """The arrays among these whose memory a run wrote to."""
    spans = [range(each.start, each.start + each.bytes.size) for each in run.memory.regions if each.was_written]
    arrays = named_arrays(arguments, np.ndarray)
    return [name for name, array in arrays if any(array.ctypes.data in span for span in spans)]


def _require_own_elements(launch: Launch, run: Run) -> None:
    """A launcher makes a view of what each pointer can reach. A compiler may count on a kernel to stay within it."""
    views = [tensors.as_array(each) for each in launch.tensors().values()]
    for region in run.memory.regions:
        ends = [each.ctypes.data + span(each) for each in views if 0 <= each.ctypes.data - region.start < region.reach]
        if ends and max(ends) < region.start + region.reach:
            raise Fault(f"it reaches past the view of `{region.name}` that its launcher made")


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


class _Plain:
    """A kernel that kept its source's language and signature, and so needs no launch function. It stands for one."""

    def __init__(self, kernel: Any, name: str, names: list[str]) -> None:
        self.kernel, self.__name__, self.names, self._pyfunc = kernel, name, names, self


class LauncherRunner:
    def __init__(self, language: str, file: str, arch: str, on_gpu: bool) -> None:
        self._file, self._toolkit = file, toolkit_of(language)
        self.own_decorators = 1
        self.callers: Runner | None = None  # the language whose own objects the host code passes, if it does
        self._variants = Variants()
        self._toolkits = None if on_gpu else Toolkits(arch, emitted=file)
        if self._toolkits:
            self._toolkits.install_only(language)
        self._launchers: list[Any] = []  # in the order in which they were made, without copies
        self._on_launch: OnLaunch | None = None
        self._is_adopted = False
        self._real_call: Any = None
        self._recording: Any = None
        self._first_seen: dict[str, Any] = {}
        gc.disable()  # a launcher that a factory dropped stays findable until `adopt`

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        if self._is_adopted:
            gc.enable()
            return
        self._is_adopted, support = True, SupportCode(module)
        if self._toolkits:
            self._variants.install(support, self._toolkits)
        if kind := support.get("Launcher"):
            oldest_first = (each for generation in (2, 1, 0) for each in gc.get_objects(generation))
            self._launchers = [each for each in oldest_first if issubclass(type(each), kind) and each._pyfunc is each]
            self._watch(kind)
            self._first_seen = support.get("FIRST_SEEN", {})
            self._recording = support.get("Recording")
        if self.callers:
            self.callers.adopt(module, names)
            for name in (name for name in dict.fromkeys(names) if not self.instances(name)):
                plain = self.callers.instances(name)
                self._launchers += [_Plain(each, name, self.callers.parameters(each)) for each in plain]
        gc.enable()

    def _watch(self, kind: Any) -> None:
        make, self._real_call = kind.__init__, kind.__call__

        def remember(launcher: Any, *args: Any, **kwargs: Any) -> None:
            make(launcher, *args, **kwargs)
            self._launchers.append(launcher)

        def call(launcher: Any, stream: Any, grid: Any, *arguments: Any, **keywords: Any) -> None:
            arguments += tuple(keywords[name] for name in launcher.names[len(arguments) :] if keywords)
            if self._on_launch:
                with fake_cuda.apart():
                    self._on_launch(launcher, stream, grid, arguments)
            else:
                self._real_call(launcher, stream, grid, *arguments)

        kind.__init__, kind.__call__ = remember, call

    def instances(self, name: str) -> list[Any]:
        return [launcher for launcher in self._launchers if launcher.__name__ == name]

    def standing_for(self, kernel: Any) -> Any:
        """What takes the place of a launch function, if this is one of the file's kernels that has none."""
        return next((each for each in self._launchers if isinstance(each, _Plain) and each.kernel is kernel), None)

    def identify(self, kernel: Any) -> tuple[str, int] | None:
        return kernel.__name__, self.instances(kernel.__name__).index(kernel._pyfunc)

    def forget_values(self) -> None:
        for launcher in self._launchers:
            if captured := getattr(launcher, "captured", None):
                captured.readers.clear()
                captured.readings.clear()
        self._first_seen.clear()
        if self.callers:
            self.callers.forget_values()

    def limited_compiler(self) -> AbstractContextManager[None]:
        """A translation has to compile for every case, however long that takes."""
        return nullcontext()

    def parameters(self, kernel: Any) -> list[str]:
        return list(kernel.names)

    def native(self, value: Any) -> Any:
        if self.callers:
            return self.callers.native(value)
        return getattr(torch, value.name) if isinstance(value, DTypeInput) else value

    def intercept(self, on_launch: OnLaunch | None) -> None:
        self._on_launch = on_launch
        if self._recording:  # a call that is replayed goes past the launchers
            self._recording.is_allowed = on_launch is None

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        try:
            if self.callers and isinstance(kernel, _Plain):
                self.callers.launch(kernel.kernel, stream, grid, arguments)
            else:
                self._real_call(kernel, stream, grid, *map(self.native, arguments))
        except Exception as error:
            if rejection := self._toolkit.rejection(error, self._file):
                raise rejection from None
            raise

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        assert self._toolkits
        forms = self._variants.of(kernel)
        # A sample of moved blocks would no longer match the source's.
        may_move_blocks = math.prod(grid) <= mode.blocks
        mode = replace(mode, poisons=True, limits_grid=can_launch(grid))
        if mode.falls_back and may_move_blocks and forms.moves_blocks:
            mode = replace(mode, blocks=2 * mode.blocks)
        runs: list[Run] = []
        outputs = {name: each for name, each in arguments.items() if name in getattr(kernel, "writes", ())}
        spoilt: list[str] = []

        def run(launch: Launch) -> None:
            if fake_cuda.is_timing():  # on copies, which shows only whether tuning touches the caller's arrays
                spoilt.extend(_written(launch.simulate(replace(mode, lenient=True)), outputs))
            else:
                # A launcher may split each block along a free last axis.
                parts = max(launch.grid[2], 1) if launch.grid and grid[2] == 1 else 1
                runs.append(launch.simulate(replace(mode, parts=parts)))
                if self.callers:
                    _require_own_elements(launch, runs[-1])

        self._toolkits.infers_layouts = not (mode.tunes or (mode.falls_back and forms.moves_tiles))
        with _offering_tma(not mode.falls_back), self._variants.taking(forms, mode.falls_back, may_move_blocks):
            self._call(kernel, grid, arguments, run, mode)
        if spoilt:  # which shows in the results only where the kernel reads them, or another argument overlaps them
            raise Fault(f"tuning wrote to the caller's `{spoilt[0]}`")
        if not runs and 0 in grid:
            return Run(Memory(dict(named_arrays(arguments, np.ndarray)), virtual=False), Trace())
        if len(runs) != 1:
            raise Fault(f"the launcher ran the kernel {len(runs)} times")
        (found,) = runs
        if self.callers and not is_ascend(self._toolkits.arch) and sum(map(math.prod, found.grids)) < math.prod(grid):
            raise Fault("the launcher ran fewer blocks than its caller asked for")
        found.goals = {goal for goal in found.goals if goal[0] != "mask edge"}  # those that can be met are the source's
        found.has_fallback |= forms.skips_checks or forms.takes_tiles
        found.has_variant = (forms.moves_blocks and may_move_blocks) or forms.moves_tiles
        return found

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        assert self._toolkits
        built: list[Built] = []
        self._toolkits.builds = True
        try:
            with self._variants.unplanned("PLANS", "COMPILED"):
                self._call(kernel, (1, 1, 1), arguments, lambda launch: built.append(launch.build()), Mode())
        finally:
            self._toolkits.builds = False
        return stages.keep(kernel.__name__, built[-1].print_stages, built[-1].binary)

    def _call(
        self, kernel: Any, grid: Grid, arguments: dict[str, Any], on_launch: Callable[[Launch], None], mode: Mode
    ) -> None:
        """Calls a launcher with tensors on the memory of these arrays."""
        assert self._toolkits
        os.environ["DISABLE_AUTOTUNE"] = "0" if mode.tunes else "1"
        self._toolkits.begin(on_launch, given=dict(named_arrays(arguments, np.ndarray)))
        try:
            given = map_arrays(arguments, np.ndarray, lambda _, array: tensors.in_storage(array))
            if mode.shortens:
                given |= {name: each.as_strided((1,), (1,)) for name, each in given.items() if torch.is_tensor(each)}
            self.launch(kernel, torch.cuda.current_stream(), grid, list(given.values()))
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
