"""Fills and lays out a host function's tensors."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import torch

from translate.gate.case import mapped, packed_strides
from translate.gate.values import floats
from translate.workers.calls import has_gaps

_LOOKED_AT = 2**16  # of an example's integers


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    old = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(old)


def random_values(shape: tuple[int, ...], dtype: torch.dtype, fill: str, limit: int) -> torch.Tensor:
    """Integers stay under `limit`, since they may be indices."""
    if not dtype.is_floating_point:
        return torch.randint(0, 2 if dtype == torch.bool else limit, shape).to(dtype)
    if fill == "blank":
        return torch.zeros(shape, dtype=dtype)
    if fill == "fading":  # ever deeper among the subnormals, so that a result which magnifies them has some too
        scales = 2.0 ** -torch.tensor([0.0, 10.0, 5.0])[torch.arange(shape[0]) % 3]
        subnormal = random_values(shape, dtype, "subnormal", limit).float()
        return (subnormal.movedim(0, -1) * scales).movedim(-1, 0).to(dtype)
    drawn = floats(generator(), shape, fill, str(dtype).removeprefix("torch."))
    return torch.from_numpy(np.asarray(drawn)).float().to(dtype)


def distinct_integers(shape: tuple[int, ...], dtype: torch.dtype, limit: int) -> torch.Tensor:
    """None comes twice along any axis that is no longer than `limit`."""
    return torch.randperm(limit, dtype=dtype)[torch.from_numpy(np.asarray(np.indices(shape).sum(0) % limit))]


def is_matrix(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dim() > 1


def generator() -> np.random.Generator:
    """One that follows torch's seed."""
    return np.random.default_rng(int(torch.randint(2**31, ())))


class _GpuDraws:
    def standard_normal(self, size: tuple[int, ...]) -> torch.Tensor:
        return torch.randn(size, device="cuda", dtype=torch.float32)

    def random(self, size: tuple[int, ...]) -> torch.Tensor:
        return torch.rand(size, device="cuda", dtype=torch.float32)


def random_on_gpu(shape: tuple[int, ...], dtype: torch.dtype, fill: str) -> torch.Tensor:
    if not dtype.is_floating_point:
        return torch.randint(0, 2, shape, device="cuda").to(dtype)
    return floats(_GpuDraws(), shape, fill, str(dtype).removeprefix("torch.")).to(dtype)


def may_be_data(tensor: torch.Tensor, others: list[torch.Tensor]) -> bool:
    """Whether an example's integers may be any: nothing marks them as a mask, offsets, a permutation or lengths."""
    if tensor.is_floating_point() or tensor.dtype == torch.bool or tensor.numel() < 2:
        return False
    is_list = sum(size > 1 for size in tensor.shape) == 1 and tensor.dtype in (torch.int32, torch.int64)
    if is_list and any(each.numel() > tensor.numel() for each in others):
        return False
    if type(tensor) is not torch.Tensor or tensor.is_meta:
        return True
    flat = tensor.flatten()[:_LOOKED_AT].long()
    is_mask = bool(((flat == 0) | (flat == 1)).all())
    is_sorted = bool((flat[1:] >= flat[:-1]).all())
    is_permutation = 0 <= flat.min() <= flat.max() < tensor.numel() and flat.unique().numel() == flat.numel()
    return not (is_mask or is_sorted or is_permutation)


def varied(made: torch.Tensor) -> torch.Tensor:
    """A constructor's ones and zeros would hide a weight that is read at the wrong place, or not at all."""
    if made.is_floating_point() and bool((made == made.flatten()[0]).all()):
        return (made + (0.1 + 0.3 * made.abs()) * (2 * torch.rand(made.shape, device=made.device) - 1)).to(made.dtype)
    return made.clone()


def narrowed(made: torch.Tensor, shape: tuple[int, ...], is_learned: bool) -> torch.Tensor:
    """A corner of a module's tensor. Weights are scaled so that the first layers show in the last one's output."""
    if made.shape == shape:
        return made
    if not made.numel():  # as when the constructor divides a width that has been shrunk
        raise ValueError("an empty tensor has no corner of that shape")
    if made.is_meta:
        return made.new_empty(shape)
    for axis, size in enumerate(shape):
        made = made.index_select(axis, torch.arange(size) % made.shape[axis])
    if not (is_learned and made.dim() > 1 and made.any()):
        return made
    return made * (math.sqrt(2 / made[0].numel()) / made.float().square().mean().sqrt())


def laid_out(values: torch.Tensor, like: torch.Tensor, layout: str) -> torch.Tensor:
    """A copy in one of `HostCall`'s layouts. `like` is the example's tensor."""
    if layout == "strided":
        return _strided(values)
    if layout == "misaligned":
        return _in_mapped_memory(values, packed_strides(values.shape), offset=1)
    if layout == "sliced":
        pairs = zip(values.shape, packed_strides(values.shape), strict=True)
        return _in_mapped_memory(values, tuple(stride if size > 1 else 64 for size, stride in pairs), offset=0)
    if layout == "interleaved":
        return _in_mapped_memory(values, tuple(2 * stride for stride in packed_strides(values.shape)), offset=0)
    if layout == "far apart":
        return _in_mapped_memory(values, _far_strides(tuple(values.shape)), offset=0)
    keeps_order = layout != "packed" and like.dim() == values.dim()
    order = list(like.dim_order() if keeps_order else range(values.dim()))
    gaps, start = [0] * values.dim(), 0
    if layout == "padded" and order:
        gaps[order[-1]], start = 3, 1
    elif layout == "given" and keeps_order and has_gaps(like):
        gaps = [8 if axis == order[-1] else 1 for axis in range(values.dim())]  # aligned rows stay so
    sizes = [size + gap for size, gap in zip(values.shape, gaps, strict=True)]
    room = torch.empty_permuted(sizes, order, dtype=values.dtype, device=values.device)
    return room.as_strided(values.shape, room.stride(), start).copy_(values).detach()


def _far_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The last offsets need more than 32 bits, and no stride does."""
    strides = list(packed_strides(shape))
    axis = next((axis for axis, size in enumerate(shape) if size > 2), None)
    if axis is not None:
        strides[axis] = max(2**31 // (shape[axis] - 1) + 1, math.prod(shape) // shape[axis])
        strides[:axis] = packed_strides(shape[:axis] + shape[axis + 1 :])[:axis]
    return tuple(strides)


def _in_mapped_memory(values: torch.Tensor, strides: tuple[int, ...], offset: int) -> torch.Tensor:
    """A copy on the CPU, `offset` elements past an aligned address. Its gaps take no memory."""
    if not values.numel():
        return values.clone()
    last = sum((size - 1) * stride for size, stride in zip(values.shape, strides, strict=True))
    memory = mapped((offset + last + 1) * values.itemsize)
    flat = torch.frombuffer(memory, dtype=values.dtype, offset=offset * values.itemsize)
    return flat.as_strided(values.shape, strides).copy_(values).detach()


def _strided(tensor: torch.Tensor) -> torch.Tensor:
    """The same values with the axes laid out in reverse, off their alignment, and with gaps."""
    room = torch.zeros([size + 1 for size in reversed(tensor.shape)], dtype=tensor.dtype, device=tensor.device)
    return room[(slice(1, None),) * tensor.dim()].permute(tuple(reversed(range(tensor.dim())))).copy_(tensor).detach()
