"""`topk` and `sort`, in reductions. Equal elements keep their order, and NaN is the largest, as in torch."""

import math
from typing import Any

import torch
from torch import Tensor

from translate.compiler.frontends.errors import Unsupported

_MOST_ROUNDS = 16  # each passes along the row twice
_LONGEST = 2048  # every pair of a row's elements is compared


def top(recorder: Any, x: Tensor, count: Any, axis: int = -1, is_descending: bool = True, *_: Any) -> Any:
    """The first so many of the sorted elements, and their indices. With None, all of them."""
    if not x.dim():
        return recorder.within(lambda: (x.clone(), torch.zeros((), dtype=torch.int64)))
    length = x.shape[axis]
    is_few = type(count) is int and count <= _MOST_ROUNDS
    if not is_few and (length.node.hint if isinstance(length, torch.SymInt) else length) > _LONGEST:
        limits = f"more than {_MOST_ROUNDS} of a row that has over {_LONGEST} elements"
        raise Unsupported(f"sorting {limits} is not supported", "T102")
    if count is not None:
        recorder.require_at_most(count, length)
    if not is_few:
        recorder.require_at_most(length, _LONGEST)
    # Every pass has to see the same bits.
    stored = recorder.record("keep", [x], {}, lambda: x.new_empty(x.shape))

    def run() -> tuple[Tensor, Tensor]:
        rows = stored.movedim(axis, -1)
        key, place = _order(rows, is_descending)
        found = (
            _by_rounds(key, place, count) if is_few else _by_counting(key, place, length if count is None else count)
        )
        indices = found.long()
        values = torch.ops.aten._unsafe_index(rows, [*_own_positions(indices)[:-1], indices])
        return values.movedim(-1, axis).contiguous(), indices.movedim(-1, axis).contiguous()

    return recorder.within(run)


def sort(recorder: Any, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return top(recorder, x, None, dim, descending)


def _own_positions(x: Tensor) -> list[Tensor]:
    return [torch.arange(size).view(-1, *[1] * (x.dim() - 1 - axis)) for axis, size in enumerate(x.shape)]


def _order(rows: Tensor, is_descending: bool) -> tuple[Tensor, Tensor]:
    """A larger key comes first, and then a smaller place. A place is an index, give or take the row's length."""
    length = rows.shape[-1]
    place = torch.arange(length, dtype=torch.int32).expand(rows.shape)
    if not rows.is_floating_point():
        return (rows.long() if is_descending else ~rows.long()), place
    is_nan = rows.isnan()
    key = torch.where(is_nan, math.inf, rows.to(torch.promote_types(rows.dtype, torch.float32)))
    return (
        (key, torch.where(is_nan, place - length, place))
        if is_descending
        else (-key, torch.where(is_nan, place + length, place))
    )


def _by_rounds(key: Tensor, place: Tensor, count: int) -> Tensor:
    length = key.shape[-1]
    least = -math.inf if key.is_floating_point() else torch.iinfo(key.dtype).min
    is_left = torch.ones_like(key, dtype=torch.bool)
    found = []
    for _ in range(count):
        best = torch.where(is_left, key, least).amax(-1, keepdim=True)
        first = torch.where(is_left & (key == best), place, 2 * length).amin(-1, keepdim=True)
        is_left = (key < best) | ((key == best) & (place > first))
        found.append(first)
    return torch.cat(found, -1) % length


def _by_counting(key: Tensor, place: Tensor, count: Any) -> Tensor:
    own, other = key.unsqueeze(-1), key.unsqueeze(-2)
    is_before = (other > own) | ((other == own) & (place.unsqueeze(-2) < place.unsqueeze(-1)))
    rank = is_before.sum(-1, dtype=torch.int32)
    is_wanted = rank.unsqueeze(-2) == torch.arange(count, dtype=torch.int32).unsqueeze(-1)
    return torch.where(is_wanted, torch.arange(key.shape[-1], dtype=torch.int32), 0).amax(-1)
