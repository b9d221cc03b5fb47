"""What a worker does for the file that is taken as right: it makes inputs, and finds the right answers."""

import contextlib
import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from translate.core.failure import Failure, Reportable
from translate.gate import tensors
from translate.gate.case import Array, is_float, same_bits
from translate.gate.finders.function.host import Host, laid_out, simulating
from translate.gate.finders.function.host_watch import LIBRARIES, POISONS
from translate.gate.finders.function.modes import Reference
from translate.gate.finders.function.subject import Tensors, arrays_of
from translate.gate.models.samples import Place, Sample, Sizing, Theme
from translate.gate.models.source import float64_rivals, random_values, varied
from translate.gate.models.target import MAX_STEPS
from translate.gate.observation import Answer, Conduct
from translate.gate.toolkits import Mode
from translate.workers import calls, loading

_REAL_BELOW = 2**23  # elements of an example whose own floats are kept
_EXTREME = ("sunken", "far", "wide")  # values on which the source may overflow


class _PlainSoftmax(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_safe = func.overloadpacket.__name__ == "_safe_softmax"
        return (torch.softmax if is_safe else func)(*args, **kwargs or {})


class SourceSide(Host):
    def __init__(
        self,
        file: loading.Subject,
        arch: str,
        examples: tuple[str, ...],
        backward: bool,
        is_tf32: bool,
        is_strict: bool,
    ) -> None:
        """Unless `is_strict`, it is forgiven what hardware forgives: open padding, and a missing barrier."""
        os.environ["DISABLE_AUTOTUNE"] = "1"
        super().__init__(file, arch, backward)
        self._is_tf32 = is_tf32
        self._count = 0  # of samples, which seeds each
        self.sees_timed_runs = False
        subject = self.subject
        self._mode = Mode(checks_races=True, checks_barriers=is_strict, poisons=is_strict, max_steps=MAX_STEPS)
        found, failure = calls.find(subject.module, subject.entry, examples, runs=False)
        is_small = any(sum(each.numel() for each in call.tensors()) < _REAL_BELOW for call in found)
        if failure or is_small or not all(each.is_floating_point() for call in found for each in call.tensors()):
            found, failure = calls.find(subject.module, subject.entry, examples, is_real=True, runs=False)
        if failure:
            raise failure
        self._examples = subject.calls = found
        try:
            portable = pickle.dumps(subject.portable_calls())
        except Exception as error:
            raise Failure("example", f"its arguments cannot be handed to another file: {error}") from None
        self.adopt(portable)

    def calls(self) -> tuple[bytes, list[list[tuple[int, Place]]]]:
        return self._portable, [self.subject.numbers(call) for call in range(len(self.subject.calls))]

    def imported(self) -> list[Path]:
        """The user's other files that have been loaded."""
        files = {vars(each).get("__file__") for each in list(sys.modules.values()) if each}
        paths = {Path(each) for each in files if isinstance(each, str) and not each.startswith(LIBRARIES)}
        return sorted(each for each in paths - {self.subject.file.path} if each.is_absolute() and each.is_file())

    def layouts(self, call: int) -> list[dict[str, Any]]:
        return [
            {"dtype": tensors.dtype_name(each), "shape": list(each.shape), "strides": list(each.stride())}
            for each in self.subject.calls[call].tensors()
        ]

    def shapes(self, sizing: Sizing) -> dict[str, tuple[int, ...]] | None:
        """Of its results, inputs and state. None if it rejects these sizes."""
        if self.subject.file.language == "torch":
            with contextlib.suppress(Exception):
                return {name: tuple(each.shape) for name, each in self.subject.meta_tensors(sizing).items()}
        with contextlib.suppress(Failure):
            return {name: tuple(each.shape) for name, each in self.blank_call(sizing)[0].items()}
        return None

    def sample(self, sizing: Sizing, theme: Theme, has_rivals: bool = True) -> Answer:
        """Raises where the source is not defined. Integers may be indices, so ever smaller ones are tried."""
        self._count += 1
        is_indexed = any(not each.is_floating_point() for each in self.subject.calls[sizing.call].tensors())
        limits = [0]
        if is_indexed and theme.fill != "given":
            limits += sorted({*sizing.numbers, 10, 2}, reverse=True)[-5:]
        for limit in limits[:-1]:
            with contextlib.suppress(Failure, Reportable):
                return self._sample(sizing, theme, limit, has_rivals)
        return self._sample(sizing, theme, limits[-1], has_rivals)

    def _sample(self, sizing: Sizing, theme: Theme, limit: int, has_rivals: bool) -> Answer:
        """A `limit` of 0 keeps the example's integers."""
        torch.manual_seed(self._count)
        pairs = zip(self.subject.calls[sizing.call].tensors(), self._examples[sizing.call].tensors(), strict=True)
        originals = {id(like): each for like, each in pairs if type(each) is torch.Tensor}

        def values(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            is_kept = theme.fill == "given" or not (like.is_floating_point() or limit)
            if is_kept and id(like) in originals and shape == like.shape:
                return originals[id(like)].detach()
            fill = "signed" if name.startswith("the ") or theme.fill == "given" else theme.fill
            return random_values(shape, like.dtype, fill, limit or 10)

        return self._answers(sizing, theme, {}, values, has_rivals)

    def replay(self, sample: Sample) -> Answer:
        """The answers for inputs that were saved."""
        return self._answers(sample.sizing, sample.theme, _tensors_of(sample), None, True)

    def _answers(self, sizing: Sizing, theme: Theme, inputs: Tensors, values: Any, has_rivals: bool) -> Answer:
        expected, conduct, draws = self._run(sizing, theme, inputs, values)
        sample = Sample(sizing, theme, arrays_of(inputs), expected, has_dropout=draws > 0)
        if conduct.launches:
            self._add_kernel_rivals(sample, inputs, has_rivals)
            if any(each.met_open_values for each in conduct.launches):
                other = self._run(sizing, theme, inputs, unspecified=3)[0]
                sample.open = {
                    name: ~same_bits(expected[name], other[name]) | sample.open.get(name, False) for name in other
                }
        elif has_rivals:
            with self.blaming():
                sample.rivals = float64_rivals(self.subject, sizing, inputs, self.backward, self._is_tf32)
        if theme.fill == "special" and not conduct.launches:
            # torch's attention gives zeros for a row of NaN, which the formula does not.
            with sdpa_kernel(SDPBackend.MATH), _PlainSoftmax():
                plain = self._run(sizing, theme, inputs)[0]
            sample.open = {name: np.asarray(each != each) for name, each in plain.items()}
        for name, result in expected.items():
            if is_float(result.dtype.name) and theme.fill in (*_EXTREME, "special"):
                wide = result.astype(np.float64)
                is_open = np.isnan(wide) if theme.fill == "special" else ~np.isfinite(wide)
                sample.open[name] = sample.open.get(name, False) | is_open
        return Answer(sample, conduct)

    def _run(
        self, sizing: Sizing, theme: Theme, inputs: Tensors, values: Any = None, poison: int = 0, **changes: Any
    ) -> tuple[dict[str, Array], Conduct, int]:
        """The results, the conduct and the count of dropouts. What `inputs` lacks is made by `values`, and added."""

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if name not in inputs:
                inputs[name] = values(name, shape, like)
            return laid_out(inputs[name], like, theme)

        def keep(name: str, made: torch.Tensor) -> torch.Tensor:
            return inputs.setdefault(name, varied(made)).clone()

        with self.blaming():
            instance = self.subject.instance(sizing, make, keep)
        with Reference() as reference:
            found, conduct = self.call(instance, make, simulating(replace(self._mode, **changes)), poison)
        return arrays_of(found), conduct, reference.draws

    def _add_kernel_rivals(self, sample: Sample, inputs: Tensors, has_rivals: bool) -> None:
        """A kernel's dtypes are its own affair, so its arithmetic is widened, and its inputs move by a rounding."""
        sizing, theme, expected = sample.sizing, sample.theme, sample.expected
        if not (has_rivals or any(_is_poison(each, 0).any() for name, each in expected.items() if name not in inputs)):
            return
        precise = self._run(sizing, theme, inputs, poison=1, precise=True, checks_races=False)[0]
        sample.open = {name: _is_poison(each, 0) & _is_poison(precise[name], 1) for name, each in expected.items()}
        sample.rivals = [precise]
        if not has_rivals:
            return
        for truncates in (False, True) if self._is_tf32 else (False,):
            moved = {name: _moved(each, truncates) for name, each in inputs.items()}
            with contextlib.suppress(Failure, Reportable):
                other = self._run(sizing, theme, moved, checks_races=False)[0]
                sample.rivals.append({name: _between(expected[name], other[name], truncates) for name in other})

    def idle_inputs(self, sample: Sample, names: list[str]) -> list[str]:
        """Those of these whose values do not show in any result."""
        return [name for name in names if self._is_idle(sample, name, ())]

    def has_idle_end(self, sample: Sample, ends: list[tuple[str, int]]) -> bool:
        """Whether the last slice of one of these inputs' axes is not written, and does not show in any result."""
        slices = ((name, (*[slice(None)] * axis, -1)) for name, axis in ends)
        return any(self._is_idle(sample, name, at) for name, at in slices if is_float(sample.inputs[name].dtype.name))

    def _is_idle(self, sample: Sample, name: str, at: tuple[Any, ...]) -> bool:
        if not same_bits(sample.expected[name], sample.inputs[name])[at].all():
            return False
        inputs = _tensors_of(sample)
        old = inputs[name][at]
        inputs[name][at] = (2 + 1.5 * old.float() + torch.randn(old.shape)).to(old.dtype)
        with contextlib.suppress(Failure, Reportable):
            other = self._run(sample.sizing, sample.theme, inputs)[0]
            other[name][at] = sample.expected[name][at]
            return all(same_bits(other[each], sample.expected[each]).all() for each in other)
        return False


def _tensors_of(sample: Sample) -> Tensors:
    return {name: tensors.as_tensor(array).clone() for name, array in sample.inputs.items()}


def _is_poison(values: Array, which: int) -> Array:
    if not is_float(values.dtype.name):
        return np.asarray(values == POISONS[which].integer)
    wide = values.astype(np.float64)
    return np.asarray(np.isin(wide, (777, 776, 224)) if which else np.isnan(wide))  # as each dtype rounds it


def _moved(tensor: torch.Tensor, truncates: bool) -> torch.Tensor:
    """Each float goes to a neighbour that its own bits choose, so ties stay ties. Or it is cut to TF32."""
    if not tensor.is_floating_point() or (truncates and tensor.dtype != torch.float32):
        return tensor
    bits = tensor.contiguous().view(getattr(torch, f"int{8 * tensor.itemsize}"))
    moved = bits & -(2**13) if truncates else bits ^ 1
    wide = tensor.double()
    is_ordinary = wide.isfinite() & moved.view(tensor.dtype).double().isfinite() & (wide != wide.round())
    return torch.where(is_ordinary, moved, bits).view(tensor.dtype)


def _between(expected: Array, other: Array, is_whole: bool) -> Array:
    """A rounding moves a value half as far as a step to its neighbour does."""
    if is_whole or not is_float(expected.dtype.name):
        return other
    with np.errstate(invalid="ignore"):
        return np.asarray((expected.astype(np.float64) + other.astype(np.float64)) / 2)
