"""Launches a cuTile kernel that takes pointers. One plan serves every grid, and tensors of about one size."""

from collections.abc import Callable, Sequence
from typing import Any

import cuda.tile as ct
import torch

from translate.support.cutile.launching import PLANS, HintSearch
from translate.support.shared.timing import tensors_in
from translate.support.shared.tuning import Choices, in_waves


def offset_bits(memory: torch.Tensor) -> int:
    """What the distance between any two elements of its storage needs. TMA's sizes end 16 short of 2**31."""
    return (memory.storage_offset() + memory.numel() + 16).bit_length()


class MemorySearch(HintSearch):
    def is_large(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and offset_bits(value) > 31


def launch_on_memory(
    stream: torch.cuda.Stream,
    grid: Sequence[int],
    kernel: Any,
    arguments: Sequence[Any],
    choices: Callable[[], Choices],
    constants: Sequence[Any] = (),
    writes: Sequence[Any] = (),
    updates: Sequence[Any] | None = (),
) -> None:
    """As `launch_tuned`, for arrays of one axis."""
    key = repr(constants), *[isinstance(each, torch.Tensor) and (each.dtype, offset_bits(each)) for each in arguments]
    plans = PLANS.get(kernel) or PLANS.setdefault(kernel, {})
    plan = plans.get(key)
    if plan is None:
        search = MemorySearch(kernel, grid, arguments, writes, updates)
        settings = search.best(choices(), [*tensors_in(arguments), *constants])
        hinted, _, rest = search.plan(settings)
        plan = plans[key] = hinted, settings.get("waves", 1), rest
    hinted, waves, rest = plan
    ct.launch(stream, grid if waves == 1 else in_waves(grid, waves), hinted, (*arguments, *rest))
