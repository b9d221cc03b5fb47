"""What a worker does for the source: it makes inputs, and runs eager torch on them on the CPU."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch

from translate.core.failure import Failure, describe, line_in
from translate.gate.case import Array
from translate.gate.finders.function.modes import Reference
from translate.gate.finders.function.subject import Subject, Tensors, arrays_of
from translate.gate.models.samples import Place, Sample, Sizing, Theme
from translate.workers import calls, fake_cuda, loading

_SCALES = {"wide": 8.0, "narrow": 0.1}


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    old = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(old)


def random_values(
    shape: tuple[int, ...], dtype: torch.dtype, fill: str, limit: int, device: str = "cpu"
) -> torch.Tensor:
    """Integers stay under `limit`, since they may be indices."""
    if not dtype.is_floating_point:
        return torch.randint(0, 2 if dtype == torch.bool else limit, shape, device=device).to(dtype)
    values = (torch.rand if fill == "positive" else torch.randn)(shape, device=device, dtype=torch.float32)
    if fill == "special" and dtype.itemsize > 1 and values.numel() > 8:
        values.view(-1)[torch.randint(values.numel(), (3,))] = torch.tensor([math.nan, math.inf, -math.inf])
    shifts = {"offset": 30, "sunken": -200, "far": 1000 if dtype.itemsize > 2 else 30}
    if fill == "tied":
        values.mul_(2).round_()
    return values.mul_(_SCALES.get(fill, 1.0)).add_(shifts.get(fill, 0)).to(dtype)


def varied(made: torch.Tensor) -> torch.Tensor:
    """A constructor's ones and zeros would hide a weight that is read at the wrong place, or not at all."""
    if made.is_floating_point() and bool((made == made.flatten()[0]).all()):
        return (made + (0.1 + 0.3 * made.abs()) * (2 * torch.rand(made.shape, device=made.device) - 1)).to(made.dtype)
    return made.clone()


class SourceSide:
    def __init__(
        self, file: loading.Subject, arch: str, examples: tuple[str, ...], backward: bool, is_tf32: bool
    ) -> None:
        fake_cuda.install(arch)
        self._subject, self._examples, self._backward, self._is_tf32 = Subject(file), examples, backward, is_tf32
        self._subject.find_calls(examples)
        self._real: list[calls.Call] = []
        self._count = 0

    def numbers(self) -> list[list[tuple[int, Place]]]:
        return [self._subject.numbers(call) for call in range(len(self._subject.calls))]

    def shapes(self, sizing: Sizing) -> dict[str, tuple[int, ...]] | None:
        """Of its results, inputs and state. None if it rejects these sizes."""
        with contextlib.suppress(Exception):
            return {name: tuple(each.shape) for name, each in self._subject.meta_tensors(sizing).items()}
        return None

    def sample(self, sizing: Sizing, theme: Theme) -> Sample:
        self._count += 1
        if theme.fill == "given" and not self._real:
            self._real, failure = calls.find(self._subject.module, self._subject.entry, self._examples, is_real=True)
            if failure:
                raise failure
        failure = None
        for limit in sorted({*sizing.numbers, 10, 2}, reverse=True)[-8:]:
            try:
                return self._sample(sizing, theme, limit)
            except Exception as error:
                failure = Failure("example", describe(error)[:600], line_in(error, self._subject.file.path))
        assert failure
        raise failure

    def _sample(self, sizing: Sizing, theme: Theme, limit: int) -> Sample:
        torch.manual_seed(self._count)
        inputs, is_given = Tensors(), theme.fill == "given"

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            is_gradient = name.startswith("the ")
            if is_given and not is_gradient:
                values = like
            else:
                values = random_values(shape, like.dtype, "signed" if is_gradient else theme.fill, limit)
            return inputs.setdefault(name, values).clone()

        def keep(name: str, made: torch.Tensor) -> torch.Tensor:
            return inputs.setdefault(name, varied(made)).clone()

        call = self._real[sizing.call] if is_given else None
        instance = self._subject.instance(sizing, make, keep, call)
        with Reference() as plain:
            found = instance.results(make if self._backward else None)
        sample = Sample(sizing, theme, arrays_of(inputs), arrays_of(found), has_dropout=plain.draws > 0)
        sample.rivals = float64_rivals(self._subject, sizing, inputs, self._backward, self._is_tf32, call)
        return sample


def float64_rivals(
    subject: Subject, sizing: Sizing, inputs: Tensors, backward: bool, is_tf32: bool, call: calls.Call | None = None
) -> list[dict[str, Array]]:
    """The results in float64, and again with the noise of one more rounding."""

    def wide(name: str, *_: Any) -> torch.Tensor:
        return inputs[name].to(torch.float64 if inputs[name].is_floating_point() else None, copy=True)

    def run(mode: Reference) -> dict[str, Array]:
        instance = subject.instance(sizing, wide, wide, call)
        with mode, default_dtype(torch.float64):
            found = instance.results(wide if backward else None)
        return arrays_of(found)

    noise = max((torch.finfo(each.dtype).eps for each in inputs.values() if each.is_floating_point()), default=0.0)
    if noise >= 1e-6:  # half an epsilon for the narrow floats, and a whole one for float32
        noise /= 2
    return [run(Reference(is_wide=True)), run(Reference(is_wide=True, noise=noise, truncates=is_tf32))]
