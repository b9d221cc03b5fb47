"""Launches a TileLang kernel that takes pointers. One build serves tensors of every size."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tilelang.language as T

from translate.support.shared.constants import converted
from translate.support.shared.tuning import Choices
from translate.support.tilelang.launching import PLANS, BuildSearch, as_constant, grid_for, is_absent, with_alignment


def memory_layout(memory: Any) -> Any:
    """Its dtype, its alignment in bytes, its device, and its rough size, for which it is tuned."""
    if is_absent(memory):
        return None
    return memory.dtype, math.gcd(memory.data_ptr(), 32), memory.get_device(), memory.numel().bit_length()


def launch_on_memory(
    factory: Callable[..., Any],
    grid: Sequence[int],
    arrays: dict[str, Any],
    choices: Callable[[], Choices],
    scalars: Sequence[Any] = (),
    constants: Sequence[Any] = (),
    writes: Sequence[Any] = (),
    updates: Sequence[Any] | None = (),
) -> None:
    """As `launch_tuned`, for `factory(dtype, ..., *constants, **settings)`. Each array has one axis."""
    layouts = tuple(map(memory_layout, arrays.values()))
    has_sizes = all(scalar > 0 for scalar in scalars if type(scalar) is int)
    key = layouts, repr(constants), has_sizes
    plans = PLANS.setdefault(factory, {})
    if key in plans:
        kernel, settings = plans[key]
        kernel(*(None if is_absent(each) else each for each in arrays.values()), *scalars, *grid_for(grid, settings))
        return
    built_from = [as_constant(layout[0]) if layout else T.uint8 for layout in layouts]
    built_from += [converted(each, as_constant) for each in constants]
    # A build takes many seconds, and the caller's own settings come first.
    offered = {name: values[:2] for name, values in with_alignment(choices(), layouts).items()}
    is_huge = any(layout and layout[0].itemsize << layout[3] >= 2**35 for layout in layouts)
    if is_huge or not has_sizes:  # bulk copies take no empty array, and count their offsets in 31 bits
        offered.pop("tma", None)
    search = BuildSearch(factory, built_from, grid, len(arrays), [*arrays.values(), *scalars], writes, updates)
    search.launch_best(key, offered, constants)
