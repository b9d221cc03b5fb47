"""Our translation of a torch function, in a worker. Its launchers are known, so any size is cheap to try."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import _disable_current_modes

from translate.gate import tensors
from translate.gate.case import ArrayInput, Case, RunSettings, Sizing, map_arrays
from translate.gate.finders.function import acts
from translate.gate.finders.function.side import FunctionSide
from translate.gate.observation import CallLog, Launched, Observation
from translate.gate.toolkits import Mode
from translate.gate.toolkits.launches import Built, Launch
from translate.workers import loading

# A product's blocks go in bands of 8 tiles of 64 rows, and attention takes up to 128 queries at a time.
_TELLING_ROWS = {"product": 9 * 64 + 1, "attention": 128 + 1}


class TranslationSide(FunctionSide):
    def load(self, file: loading.Subject) -> None:
        """It is called once, since a runner patches its toolkit for good."""
        self._launchers = self._runner(file.language, str(file.path), True)
        super().load(file)

    def _find_calls(self) -> None:
        self._launchers.adopt(self.subject.module, ())
        with self._intercepting(lambda launch: None):
            super()._find_calls()

    @contextlib.contextmanager
    def _intercepting(self, on_launch: Callable[[Launch], None]) -> Iterator[None]:
        def launched(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                on_launch(self._launch_of(kernel, grid, arguments))

        self._launchers.intercept(launched)
        try:
            yield
        finally:
            self._launchers.intercept(None)

    def _launch_of(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Any]) -> Launch:
        named = dict(zip(self._launchers.parameters(kernel), arguments, strict=False))

        def build() -> Built:
            blanks = Case(kernel.__name__, 0, (1, 1, 1), map_arrays(named, torch.Tensor, _without_values))
            return Built(self._launchers.build(kernel, blanks.place()))

        return Launch(
            language=self.file.language,
            name=kernel.__name__,
            file=str(self.file.path),
            line=0,
            arguments=named,
            settings={},
            ops=list,
            simulate=lambda mode: self._launchers.simulate(
                kernel, tensors.as_grid(grid), tensors.as_arrays(named), mode
            ),
            build=build,
        )

    def _catching(self, on_launch: Callable[[Launch], None], log: CallLog) -> Any:
        return contextlib.nullcontext() if self.on_gpu else self._intercepting(on_launch)

    def _mode(self, settings: RunSettings) -> Mode:
        return Mode(checks_barriers=True, checks_races=True, falls_back=settings.falls_back, max_steps=acts.MAX_STEPS)

    def _tiles(self) -> Any:
        """The support code's `Tiles`, whose name may have been changed to avoid one of the user's."""
        classes = (each for each in vars(self.subject.module).values() if isinstance(each, type))
        return next(each for each in classes if hasattr(each, "covering"))

    def run(self, case: Case) -> Observation:
        tiles = self._tiles()
        tiles.is_checked = case.settings.has_small_tiles
        try:
            return super().run(case)
        finally:
            tiles.is_checked = False

    def require(self, sizing: Sizing) -> None:
        with self.blaming("example"), self._intercepting(lambda launch: None):
            self.subject.meta_tensors(sizing)

    def shortfalls(self, sizing: Sizing) -> list[float]:
        """For each product and attention, how many times as many rows it needs to take every turn of its loops."""
        tiles, found = self._tiles(), []

        def noting(name: str) -> Any:
            pick = getattr(tiles, name)

            def noted(rows: int, *args: Any, **options: Any) -> Any:
                found.append(_TELLING_ROWS[name] / rows)
                return pick(rows, *args, **options)

            return mock.patch.object(tiles, name, noted)

        with noting("product"), noting("attention"), self.blaming("example"), self._intercepting(lambda launch: None):
            self.subject.meta_tensors(sizing, self.options.backward)
        return found

    def build(self, case: Case, measures: bool = False) -> CallLog:
        return self.build_all([case])

    def build_all(self, cases: Sequence[Case]) -> CallLog:
        built: dict[str, Launched] = {}

        def on_launch(launch: Launch) -> None:
            # Layers share kernels, and each may have tiles of its own.
            key = repr([launch.name, *(size for name, size in launch.arguments.items() if name.startswith("TILE_"))])
            if key not in built:
                built[key] = Launched(launch.language, launch.name, binary=launch.build().binary)

        with self.blaming("example"), self._intercepting(on_launch):
            for case in cases:
                assert case.call
                self.subject.meta_tensors(case.call.sizing, self.options.backward)
        return CallLog(list(built.values()))


def _without_values(name: str, tensor: torch.Tensor) -> ArrayInput:
    offset = int(tensor.storage_offset()) * tensor.itemsize % 64
    return ArrayInput(tensors.dtype_name(tensor), tuple(tensor.shape), tensor.stride(), None, offset)
