"""Fills and lays out a host function's tensors."""

import contextlib
import math
from collections.abc import Iterator

import torch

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
    shifts = {"offset": 30, "large negative": -200, "far": 1000 if dtype.itemsize > 2 else 30}
    if fill == "tied":
        values.mul_(2).round_()
    return values.mul_(_SCALES.get(fill, 1.0)).add_(shifts.get(fill, 0)).to(dtype)


def varied(made: torch.Tensor) -> torch.Tensor:
    """A constructor's ones and zeros would hide a weight that is read at the wrong place, or not at all."""
    if made.is_floating_point() and bool((made == made.flatten()[0]).all()):
        return (made + (0.1 + 0.3 * made.abs()) * (2 * torch.rand(made.shape, device=made.device) - 1)).to(made.dtype)
    return made.clone()


def laid_out(values: torch.Tensor, like: torch.Tensor, layout: str) -> torch.Tensor:
    """A copy in one of `HostCall`'s layouts. `like` is the example's tensor."""
    if layout == "strided":
        return _strided(values)
    keeps_order = layout != "packed" and like.dim() == values.dim()
    order = list(like.dim_order() if keeps_order else range(values.dim()))
    gaps = [3 if layout == "padded" and axis == order[-1] else 0 for axis in range(values.dim())]
    sizes = [size + gap for size, gap in zip(values.shape, gaps, strict=True)]
    room = torch.empty_permuted(sizes, order, dtype=values.dtype, device=values.device)
    return room[tuple(slice(1, -2) if gap else slice(None) for gap in gaps)].copy_(values).detach()


def _strided(tensor: torch.Tensor) -> torch.Tensor:
    """The same values with the axes laid out in reverse, off their alignment, and with gaps."""
    room = torch.zeros([size + 1 for size in reversed(tensor.shape)], dtype=tensor.dtype, device=tensor.device)
    return room[(slice(1, None),) * tensor.dim()].permute(tuple(reversed(range(tensor.dim())))).copy_(tensor).detach()
