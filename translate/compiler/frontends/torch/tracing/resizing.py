"""`F.interpolate` and `F.grid_sample`. Their decompositions differ from the kernels at some sizes or values."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_LINEAR = ("linear", "bilinear", "trilinear")


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    x, old = input, input.shape[2:]
    if mode == "area" or antialias or not (x.is_floating_point() or mode == "nearest"):
        return F.interpolate(x, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
    factors = _for_each_axis(scale_factor, len(old))
    if scale_factor is None:
        new = _for_each_axis(size, len(old))
    else:
        new = [n * int(f) if f == int(f) else torch.sym_int(n * f) for n, f in zip(old, factors, strict=True)]
    if recompute_scale_factor or align_corners:
        factors = [None] * len(old)
    if mode == "nearest":
        for n, m, factor in zip(old, new, factors, strict=True):
            if factor and 2 < factor < 3:
                bool(m > 2 * n)  # a guard: at exactly twice the size, the CPU's kernel and the GPU's differ
    keeps_equal_axes = mode == "nearest" and len(old) == 2
    if not keeps_equal_axes and _is_copy(old, new, factors) and (len(old) > 1 or mode == "linear"):
        return x.clone()
    if mode in _LINEAR:
        return _linear(x, new, factors, bool(align_corners))
    if mode.startswith("nearest"):
        return _nearest(x, new, factors, 0.0 if mode == "nearest" else 0.5, keeps_equal_axes)
    return F.interpolate(x, size, scale_factor, mode, align_corners, recompute_scale_factor)


def _for_each_axis(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * rank


def _may_keep_size(factor: Any) -> bool:
    return factor is not None and 1 < factor < 2


def _is_copy(old: Sequence[Any], new: Sequence[Any], factors: Sequence[Any]) -> bool:
    """Whether a fractional factor leaves every size as it is. Each comparison becomes a guard."""
    grows = [bool(m > n) for n, m, factor in zip(old, new, factors, strict=True) if _may_keep_size(factor)]
    return bool(grows) and not any(grows) and all(_may_keep_size(factor) or factor == 1 for factor in factors)


def _along(indices: Tensor, axis: int, rank: int) -> Tensor:
    return indices.reshape(-1, *[1] * (rank - 1 - axis))


def _picked(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    return torch.ops.aten._unsafe_index(x, [None, None, *indices])


def _nearest(x: Tensor, new: Sequence[Any], factors: Sequence[Any], shift: float, keeps_equal_axes: bool) -> Tensor:
    indices = []
    for axis, (n, m, factor) in enumerate(zip(x.shape[2:], new, factors, strict=True)):
        own = torch.arange(m, device=x.device)
        places = own.float() + shift if shift else own.float()
        index = (places * (1 / factor if factor else n / m)).long().clamp(max=n - 1)
        if keeps_equal_axes and _may_keep_size(factor):
            index = torch.where(own.new_full((), m) == n, own, index)
        indices.append(_along(index, axis, len(new)))
    return _picked(x, indices)


def _linear(x: Tensor, new: Sequence[Any], factors: Sequence[Any], aligns_corners: bool) -> Tensor:
    dtype = torch.promote_types(x.dtype, torch.float32)
    neighbours = []  # for each axis: the index before, the index after, and the latter's weight
    for axis, (n, m, factor) in enumerate(zip(x.shape[2:], new, factors, strict=True)):
        own = _along(torch.arange(m, device=x.device), axis, len(new)).to(dtype)
        if aligns_corners:
            places = own * ((n - 1) / torch.sym_max(m - 1, 1))
        else:
            places = ((own + 0.5) * (1 / factor if factor else n / m) - 0.5).clamp(min=0)
        before = places.long().clamp(max=n - 1)
        neighbours.append((before, (before + 1).clamp(max=n - 1), places - before))

    def blended(indices: list[Tensor]) -> Tensor:
        if len(indices) == len(new):
            return _picked(x, indices).to(dtype)
        before, after, weight = neighbours[len(indices)]
        return blended([*indices, before]) * (1 - weight) + blended([*indices, after]) * weight

    return blended([]).to(x.dtype)


def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns_corners: bool) -> Tensor:
    """ATen numbers the modes bilinear, nearest and bicubic, and the paddings zeros, border and reflection.

    torch's decomposition reads a point outside as the first pixel times 0, which that pixel's NaN would spoil.
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    height, width = x.shape[2:]
    images = torch.arange(x.shape[0], device=x.device).reshape(-1, 1, 1, 1)
    channels = torch.arange(x.shape[1], device=x.device).reshape(-1, 1, 1)

    def taps(coordinate: Tensor, size: Any) -> list[tuple[Tensor, Any]]:
        """The places to read along one axis, with their weights."""
        place = (coordinate + 1) / 2 * (size - 1) if aligns_corners else ((coordinate + 1) * size - 1) / 2
        if mode != 2:
            place = _brought_in(place, size, padding, aligns_corners)
        first = place.floor()
        if mode == 0:
            return [(first, first + 1 - place), (first + 1, place - first)]
        if mode == 1:
            return [(place.round(), 1)]
        near = [first + step for step in (-1, 0, 1, 2)]
        return [(_brought_in(each, size, padding, aligns_corners), _cubic((place - each).abs())) for each in near]

    across, down = grid.to(dtype).unsqueeze(1).unbind(-1)
    total = None
    for (row, a), (column, b) in itertools.product(taps(down, height), taps(across, width)):
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        at = [torch.where(is_inside, each, 0).long() for each in (row, column)]
        pixel = torch.ops.aten._unsafe_index(x, [images, channels, *at]).to(dtype)
        share = torch.where(is_inside, pixel * (a * b), 0)
        total = share if total is None else total + share
    assert total is not None
    return total.to(x.dtype)


def _brought_in(place: Tensor, size: Any, padding: int, aligns_corners: bool) -> Tensor:
    if padding == 2:
        edge, span = (0, torch.sym_max(size - 1, 1)) if aligns_corners else (-0.5, size)
        along = (place - edge).abs() % (2 * span)
        place = torch.where(along < span, along, 2 * span - along) + edge
    return torch.where(place > 0, place, 0).clamp(max=size - 1) if padding else place


def _cubic(distance: Tensor) -> Tensor:
    """Keys's kernel, with a = -0.75."""
    near = (1.25 * distance - 2.25) * distance * distance + 1
    far = ((3.75 - 0.75 * distance) * distance - 6) * distance + 3
    return torch.where(distance <= 1, near, far)
