"""Other right answers to a call, whose distance from the source's shows its own rounding error."""

from typing import Any

import numpy as np
import torch

from translate.gate.case import Array, HostCall, is_float
from translate.gate.finders.function.modes import ReferenceMode
from translate.gate.finders.function.records import CallOptions
from translate.gate.finders.function.subject import Subject, Tensors, arrays_of
from translate.gate.finders.function.values import default_dtype


def in_float64(subject: Subject, call: HostCall, inputs: Tensors, options: CallOptions) -> list[dict[str, Array]]:
    """The results in float64, and again with the noise of one more rounding."""

    def wide(name: str, *_: Any) -> torch.Tensor:
        return inputs[name].to(torch.float64 if inputs[name].is_floating_point() else None, copy=True)

    def run(mode: ReferenceMode) -> dict[str, Array]:
        instance = subject.instance(call.sizing, wide, wide, call.scalars)
        with mode, default_dtype(torch.float64):
            found = instance.results(wide if options.backward else None)
        return arrays_of(found)

    dtypes = [*(each.dtype for each in inputs.values()), subject.calls[call.sizing.call].autocast]
    dtypes = [
        each for each in dtypes if each != torch.float8_e8m0fnu
    ]  # a scale is exact, and nothing rounds as it does
    noise = max((torch.finfo(each).eps for each in dtypes if each and each.is_floating_point), default=0.0)
    if noise >= 1e-6:  # half an epsilon for the narrow floats, and a whole one for float32
        noise /= 2
    plain = ReferenceMode(is_wide=True, keeps_casts=call.keeps_casts)
    noisy = ReferenceMode(is_wide=True, keeps_casts=call.keeps_casts, noise=noise, truncates=options.is_tf32)
    return [run(plain), run(noisy)]


def moved(tensor: torch.Tensor, truncates: bool) -> torch.Tensor:
    """Each float goes to a neighbour that its own bits choose, so ties stay ties. Or it is cut to TF32."""
    is_exact = not tensor.is_floating_point() or tensor.dtype == torch.float8_e8m0fnu
    if is_exact or (truncates and tensor.dtype != torch.float32):
        return tensor
    bits = tensor.contiguous().view(getattr(torch, f"int{8 * tensor.itemsize}"))
    other = bits & -(2**13) if truncates else bits ^ 1
    wide = tensor.double()
    is_ordinary = wide.isfinite() & other.view(tensor.dtype).double().isfinite() & (wide != wide.round())
    return torch.where(is_ordinary, other, bits).view(tensor.dtype)


def between(expected: Array, other: Array, is_whole: bool) -> Array:
    """A rounding moves a value half as far as a step to its neighbour does."""
    if is_whole or not is_float(expected.dtype.name):
        return other
    with np.errstate(invalid="ignore"):
        return np.asarray((expected.astype(np.float64) + other.astype(np.float64)) / 2)
