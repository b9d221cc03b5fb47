"""The tensors that TileLang's profiler and tuner make up."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_tilelang.dtypes import DTypeName, torch_dtype


class KernelParam:
    """What a `supply_prog` is told of each input."""

    def __init__(self, shape: Sequence[Any], dtype: Any) -> None:
        self.shape = list(shape)
        self.dtype = DTypeName(dtype)

    def torch_dtype(self) -> torch.dtype:
        return torch_dtype(self.dtype)

    def is_scalar(self) -> bool:
        return not self.shape

    def is_unsigned(self) -> bool:
        return self.dtype.startswith("uint")

    def is_float8(self) -> bool:
        return self.dtype.startswith("float8")

    def is_boolean(self) -> bool:
        return self.dtype == "bool"


def samples_for(parameters: Sequence[KernelParam], supply_type: Any) -> list[Any]:
    generator = torch.Generator("cuda" if torch.cuda.is_available() else "cpu")  # so as to leave torch's own alone
    return [sample(p.shape, p.torch_dtype(), supply_type, generator) if p.shape else 1 for p in parameters]


def tensor_supply(supply_type: Any = None) -> Callable[[KernelParam], Any]:
    return lambda parameter: samples_for([parameter], supply_type)[0]


def sample(shape: Sequence[Any], dtype: torch.dtype, supply_type: Any, generator: Any) -> torch.Tensor:
    """Values from the ranges that TileLang uses, since a reference's tolerance counts on those."""
    kind = getattr(supply_type, "name", "Auto")
    values = torch.empty([int(n) for n in shape], device=generator.device)
    if dtype == torch.float4_e2m1fn_x2:  # torch converts nothing to it
        return values.random_(256, generator=generator).to(torch.uint8).view(dtype)
    if kind in ("Zero", "One") or (dtype == torch.int8 and kind in ("Uniform", "Normal")):
        values.fill_(kind != "Zero")
    elif kind in ("Normal", "Randn"):
        values.normal_(-1 if kind == "Normal" else 0, 1, generator=generator)
    elif kind == "Uniform" or (kind == "Auto" and dtype in (torch.float16, torch.bfloat16, torch.float32)):
        values.uniform_(-1, 1, generator=generator)
    elif dtype.is_floating_point and dtype.itemsize == 1:
        values.random_(-128, 128, generator=generator)
    else:
        values.random_(-2 if dtype.is_signed else 0, 2 if dtype == torch.bool else 3, generator=generator)
    return values.to(dtype)
