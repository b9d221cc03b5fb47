"""The translation of a file of factories, in a worker."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from translate.gate import tensors
from translate.gate.case import Array, Case, changed_values
from translate.gate.finders.factory import calling, layouts, real_calls
from translate.gate.observation import CallLog, Observation
from translate.gate.side import EXAMPLE_MODE, LaunchSide
from translate.gate.toolkits import Mode, OnLaunch, Run
from translate.gate.toolkits.tilelang import factories
from translate.workers import loading


class FactorySide(LaunchSide):
    def __init__(self, file: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        """With `whole`, its host code is loaded too."""
        super().__init__(file, arch, on_gpu)
        self.runner = self._runner(file.language, str(file.path), True)
        # Its host code may call into files that are still in the source language.
        own_kernels = str(file.path) if file.language == "tilelang" else ""
        factories.watch(self._on_other_call, searches=on_gpu, spares=own_kernels)
        with self.blaming("load"):
            self.module = loading.load_functions(file, file.kernels, whole)
        self.runner.adopt(self.module, ())

    def _on_other_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        if self.on_gpu:
            return kernel.real(*arguments)
        return real_calls.simulate(kernel, arguments, replace(EXAMPLE_MODE, lenient=True))[0]

    def _as_function(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        assert case.program
        return calling.translated(self.module, case.program)

    def _run_on_gpu(self, case: Case, arguments: dict[str, Any]) -> None:
        calling.call_into(self._as_function(case), case, arguments)

    def _simulate(self, case: Case, mode: Mode) -> Observation:
        placed = case.place()
        found = Observation({})
        arrays = {name: placed[name] for name in case.arrays()}

        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            named, settings = self._as_arrays(kernel, arguments), case.settings
            with layouts.moved(named, settings) if settings.moves_arrays else contextlib.nullcontext(named) as given:
                run = self.runner.simulate(kernel, tensors.as_grid(grid), given, mode)
            _add_run(found, run, arrays)

        with self._launching(on_launch), self.blaming("rejected"):
            calling.call_into(self._as_function(case), case, tensors.as_tensors(placed))
        found.values = changed_values(case, arrays, list(found.writers))
        return found

    def build(self, case: Case) -> CallLog:
        binaries: list[bytes] = []
        placed = case.place()

        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            binaries.append(self.runner.build(kernel, self._as_arrays(kernel, arguments)))

        with self._launching(on_launch), self.blaming("rejected"):
            self._as_function(case)(tensors.as_tensors(placed))
        return self._log_of(case.kernel, binaries)

    def example(self, expression: str) -> dict[str, Array]:
        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            self._has_launched = True
            if self.on_gpu:
                self.runner.launch(kernel, stream, grid, arguments)
            else:
                self.runner.simulate(kernel, tensors.as_grid(grid), self._as_arrays(kernel, arguments), EXAMPLE_MODE)

        with self._launching(on_launch):
            return super().example(expression)

    def _as_arrays(self, kernel: Any, arguments: Sequence[Any]) -> dict[str, Any]:
        return tensors.as_arrays(dict(zip(self.runner.parameters(kernel), arguments, strict=False)))

    @contextlib.contextmanager
    def _launching(self, on_launch: OnLaunch) -> Iterator[None]:
        self.runner.intercept(on_launch)
        try:
            yield
        finally:
            self.runner.intercept(None)


def _add_run(found: Observation, run: Run, arrays: dict[str, Array]) -> None:
    """Adds one launch of a program. The launch has its own names and shapes for the program's `arrays`."""
    found.goals |= run.goals
    found.reached |= run.trace.reached
    found.has_fallback |= run.has_fallback
    found.has_variant |= run.has_variant
    for parameter, view in run.memory.arrays.items():
        place = view.ctypes.data, view.size
        name = next((name for name, array in arrays.items() if (array.ctypes.data, array.size) == place), None)
        if name and (lines := run.memory.writers(parameter)) is not None:
            lines = lines.reshape(arrays[name].shape)
            found.writers[name] = np.where(lines, lines, found.writers.get(name, 0))
