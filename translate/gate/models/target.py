"""What a worker does for the translation. Its host code runs for real, and may ask torch only for memory and views."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from translate.core.failure import Failure, Reportable, describe, line_in
from translate.gate import tensors
from translate.gate.case import Array, ArrayInput, Case, map_arrays
from translate.gate.finders.function import modes
from translate.gate.finders.function.subject import Subject, arrays_of
from translate.gate.models.samples import INTEGER_POISON, Sample, Sizing
from translate.gate.toolkits import Mode, runner_for, stages
from translate.workers import fake_cuda, loading

MAX_STEPS = 10**8  # every block is run, so it is the worker's time limit that ends a loop that never does


class _OnlyAllocating(TorchDispatchMode):
    """Fails on any op but a view or an allocation. It also poisons new memory, and fixes dropout's seeds."""

    only_observes = True  # or else a translation would refuse to run under it

    def __init__(self) -> None:
        super().__init__()
        self._seeds = modes.DropoutSeeds()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if self._seeds.is_drawn_by(name, args):
            return self._seeds.draw(args[0])
        is_autograds = name == "zeros" and torch._C._current_autograd_node()  # for a result that has no gradient
        if not (func.is_view or name == "empty" or is_autograds):
            raise Failure("fault", f"its host code computes with torch (`{name}`), and only kernels may")
        result = func(*args, **kwargs or {})
        if name == "empty":
            result.fill_(float("nan") if result.is_floating_point() else INTEGER_POISON)
        return result


def strided(tensor: torch.Tensor) -> torch.Tensor:
    """The same values with the axes laid out in reverse, off their alignment, and with gaps."""
    room = torch.zeros([size + 1 for size in reversed(tensor.shape)], dtype=tensor.dtype, device=tensor.device)
    return room[(slice(1, None),) * tensor.dim()].permute(tuple(reversed(range(tensor.dim())))).copy_(tensor).detach()


class TargetSide:
    def __init__(
        self, file: loading.Subject, arch: str, examples: tuple[str, ...], backward: bool, on_gpu: bool
    ) -> None:
        stages.folder = file.dump
        if not on_gpu:
            fake_cuda.install(arch)
        try:
            self._runner = runner_for(file.language, str(file.path), arch, on_gpu, True)
        except ImportError as error:
            raise Failure("environment", f"{file.language} cannot be imported: {error}") from None
        self.subject, self._backward, self._on_gpu = Subject(file), backward, on_gpu
        self._runner.adopt(self.subject.module, ())
        with self._launching(lambda *launch: None):
            self.subject.find_calls(examples)

    @contextlib.contextmanager
    def _launching(self, on_launch: Callable[[Any, Sequence[int], dict[str, Any]], Any]) -> Iterator[None]:
        def launched(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                on_launch(
                    kernel, tensors.as_grid(grid), dict(zip(self._runner.parameters(kernel), arguments, strict=False))
                )

        self._runner.intercept(launched)
        try:
            yield
        except (Failure, Reportable):
            raise
        except Exception as error:
            raise Failure("example", describe(error)[:600], line_in(error, self.subject.file.path)) from None
        finally:
            self._runner.intercept(None)

    def takes(self, sizing: Sizing) -> bool:
        with contextlib.suppress(Failure), self._launching(lambda *launch: None):
            return bool(self.subject.meta_tensors(sizing))
        return False

    def run(self, sample: Sample) -> dict[str, Array]:
        try:
            return self._run(sample)
        except Failure as failure:
            # Where the source's own result depends on strides, the translation takes packed inputs alone.
            if not (sample.theme.is_strided and "has to be contiguous" in failure.message):
                raise
        return self._run(replace(sample, theme=replace(sample.theme, is_strided=False)))

    def _run(self, sample: Sample) -> dict[str, Array]:
        os.environ["DISABLE_AUTOTUNE"] = "1"
        theme = sample.theme
        mode = Mode(checks_barriers=True, checks_races=True, falls_back=theme.falls_back, max_steps=MAX_STEPS)

        def launch(kernel: Any, grid: Any, named: dict[str, Any]) -> None:
            if self._on_gpu:
                self._runner.launch(kernel, torch.cuda.current_stream(), grid, list(named.values()))
            else:
                self._runner.simulate(
                    kernel, grid, map_arrays(named, torch.Tensor, lambda _, each: tensors.as_array(each)), mode
                )

        def make(name: str, *_: Any) -> torch.Tensor:
            with _disable_current_modes():
                tensor = tensors.as_tensor(sample.inputs[name]).clone().to("cuda")
                return strided(tensor) if theme.is_strided else tensor

        # The support code's `Tiles`, whose name may have been changed to avoid one of the user's.
        tiles = next(
            each for each in vars(self.subject.module).values() if isinstance(each, type) and hasattr(each, "covering")
        )
        tiles.is_checked = theme.has_small_tiles  # type: ignore[attr-defined]
        try:
            with self._launching(launch):
                instance = self.subject.instance(sample.sizing, make, make)
                with _OnlyAllocating():
                    found = instance.results(make if self._backward else None)
                return arrays_of(found)
        finally:
            tiles.is_checked = False  # type: ignore[attr-defined]

    def build(self, sizing: Sizing) -> dict[str, bytes]:
        """The binary of each kernel that a call launches."""
        built: dict[str, bytes] = {}

        def blank(name: str, tensor: torch.Tensor) -> ArrayInput:
            offset = int(tensor.storage_offset()) * tensor.itemsize % 64
            return ArrayInput(tensors.dtype_name(tensor), tuple(tensor.shape), tensor.stride(), None, offset)

        def launch(kernel: Any, grid: Any, named: dict[str, Any]) -> None:
            if kernel.__name__ not in built:
                case = Case(kernel.__name__, 0, grid, map_arrays(named, torch.Tensor, blank))
                built[kernel.__name__] = self._runner.build(kernel, case.place())

        with self._launching(launch):
            self.subject.meta_tensors(sizing, self._backward)
        return built
