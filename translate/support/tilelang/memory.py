"""Launches a TileLang kernel that takes pointers. One build serves tensors of every size."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tilelang.language as T
import torch
from tilelang import tvm

from translate.support.shared.constants import converted
from translate.support.shared.tuning import Choices, Settings
from translate.support.tilelang.building import Rewrites, try_compile
from translate.support.tilelang.coalescing import with_narrower_loads
from translate.support.tilelang.fetching import with_fetches_first
from translate.support.tilelang.launching import PLANS, BuildSearch, as_constant, grid_for, is_absent, with_alignment


def memory_layout(memory: Any) -> Any:
    """Its dtype, its alignment in bytes, its device, and its rough size, for which it is tuned."""
    if is_absent(memory):
        return None
    return memory.dtype, math.gcd(memory.data_ptr(), 32), memory.get_device(), memory.numel().bit_length()


def with_fewer_registers(kernel: Any) -> Any:
    """TileLang says that one block at a time will do, and ptxas then takes all the registers that it can use."""
    return kernel.with_body(tvm.tirx.AttrStmt(0, "tl.min_blocks_per_sm", tvm.tirx.IntImm("int32", 0), kernel.body))


def rewrites_for(settings: Settings) -> Rewrites:
    if torch.version.hip or settings.get("tma"):  # warps that only fetch have a plan of their own
        return {}
    rewrites: Rewrites = {"tl.MergeIfStmt": with_fewer_registers}
    if "stages" in settings:
        rewrites["tl.InjectSoftwarePipeline"] = functools.partial(
            with_fetches_first, uses_tma=settings.get("by_tma", False)
        )
    elif settings["vectorize"]:
        rewrites["tl.LayoutInference"] = functools.partial(with_narrower_loads, threads=settings["threads"])
    return rewrites


class PointerSearch(BuildSearch):
    def build(self, program: Any, settings: Settings, device: int) -> Any:
        return try_compile(program, settings, device, rewrites_for(settings))


def has_tma(layouts: Sequence[Any]) -> bool:
    """Bulk copies take no empty or unaligned array, and count their offsets in 31 bits."""
    if torch.version.hip or torch.cuda.get_device_capability()[0] < 9:
        return False
    given = filter(None, layouts)
    return all(alignment >= 16 and bits > 0 and dtype.itemsize << bits < 2**35 for dtype, alignment, _, bits in given)


def worth_building(choices: Choices, may_use_tma: bool) -> Choices:
    """A build takes many seconds, and the caller's own settings come first."""
    barred = () if may_use_tma else ("tma", "by_tma")
    offered = {name: values[:2] for name, values in choices.items() if name not in barred}
    asked = offered.get("stages", [0])[0]
    if asked > 1 and not torch.version.hip:  # with no warps that only fetch, more blocks beat more stages
        offered["stages"] = list(dict.fromkeys([asked, 2, 4])) if "tma" in offered else [2, 3]
    return offered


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
    offered = worth_building(with_alignment(choices(), layouts), may_use_tma=has_sizes and has_tma(layouts))
    search = PointerSearch(factory, built_from, grid, len(arrays), [*arrays.values(), *scalars], writes, updates)
    search.launch_best(key, offered, constants)
