"""Launches a cuTile kernel with the hints that are fastest for the call."""

import functools
import struct
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cuda.tile as ct
import torch

from translate.support.shared.tuning import Choices, Search, Settings, in_waves


def as_dtype(dtype: torch.dtype) -> Any:
    name = str(dtype).removeprefix("torch.")
    return getattr(ct, "bool_" if name == "bool" else name)


def float_bits(compute: Callable[[], float]) -> int:
    """cuTile would round a float to float32."""
    try:
        return struct.unpack("q", struct.pack("d", compute()))[0]
    except (TypeError, ArithmeticError, struct.error):  # in a branch that these constants rule out
        return 0


def for_tiles(elements: int) -> Choices:
    """The hints worth timing for tiles of so many elements. None leaves a hint to the compiler."""
    blocks = [count for count in (4, 8, 16, 2) if count * elements <= 2**16] or [1]
    return {"occupancy": blocks, "num_worker_warps": [None, 8] if elements > 2**12 else [None]}


def for_product(elements: int) -> Choices:
    """The hints worth timing for accumulators of so many elements. Four warps' registers hold 2**14."""
    if elements > 2**14:
        return {"num_worker_warps": [8], "occupancy": [1]}
    return {"num_worker_warps": [None, 8], "occupancy": [n for n in (2, 3, 4, 1) if n * elements <= 3 * 2**14]}


def for_pointer_product(elements: int) -> Choices:
    """Its source may hold a few of the accumulators at a time, or be written for many small blocks on a processor."""
    if elements > 2**14:
        return {"num_worker_warps": [8, None]}  # eight to a processor either way
    usual = for_product(elements)
    return usual | {"occupancy": [*usual["occupancy"], 6]} if elements <= 2**12 else usual


@functools.cache  # each copy compiles anew
def with_hints_for(kernel: Any, large_arrays: tuple[int, ...], **hints: Any) -> Any:
    """A copy of the kernel with these hints, and with 64-bit sizes and strides for the arrays at those positions."""
    if not large_arrays:
        return kernel.replace_hints(**hints)
    function = kernel._pyfunc
    other = type(function)(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    names = [function.__code__.co_varnames[position] for position in large_arrays]
    other.__annotations__ = function.__annotations__ | dict.fromkeys(names, ct.IndexedWithInt64)
    return ct.kernel(other, **hints)


class HintSearch(Search):
    toolkit = "cuda.tile"
    errors = (ct.TileError,)

    def __init__(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Any], writes: Any, updates: Any) -> None:
        super().__init__(kernel._pyfunc, arguments, writes, updates)
        self.kernel = kernel
        self.grid = grid

    def is_large(self, value: Any) -> bool:
        """Whether it is an array with a size or a stride that int32 cannot hold, or nearly so."""
        return isinstance(value, torch.Tensor) and max((0, *value.shape, *value.stride())) > 2**31 - 16

    def plan(self, settings: Settings) -> tuple[Any, tuple[int, ...], tuple[Any, ...]]:
        """The kernel with these hints, its grid, and the values of the parameters that no caller passes."""
        large = tuple(position for position, value in enumerate(self.arguments) if self.is_large(value))
        warps = settings["num_worker_warps"]
        hints = {"occupancy": settings.get("occupancy", 1 if warps else 2), "num_worker_warps": warps}
        rest = tuple(value for name, value in settings.items() if name not in hints and name != "waves")
        return with_hints_for(self.kernel, large, **hints), in_waves(self.grid, settings.get("waves", 1)), rest

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        kernel, grid, rest = self.plan(settings)
        ct.launch(torch.cuda.current_stream(), grid, kernel, (*arguments, *rest))


PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()  # by kernel, and then by call


def launch_tuned(
    stream: torch.cuda.Stream,
    grid: Sequence[int],
    kernel: Any,
    arguments: Sequence[Any],
    choices: Callable[[], Choices],
    constants: Sequence[Any] = (),
    sizes: Sequence[int] = (),
    writes: Sequence[Any] = (),
    updates: Sequence[Any] | None = (),
) -> None:
    """`ct.launch`, with the fastest of the choices. Those may depend on the grid, shapes, `constants` and `sizes`."""
    # A choice that is no hint is a further argument.
    # `updates` are the arrays that the kernel both reads and writes, and is None for one that must not run twice.
    arrays = [each for each in arguments if isinstance(each, torch.Tensor)]
    key = *grid, repr(constants), *sizes, *[(each.dtype, each.shape, each.stride()) for each in arrays]
    plans = PLANS.setdefault(kernel, {})
    if key not in plans:
        if len(plans) >= 4096:
            plans.clear()
        search = HintSearch(kernel, grid, arguments, writes, updates)
        plans[key] = search.plan(search.best(choices(), [*arrays, *constants]))
    hinted, blocks, rest = plans[key]
    ct.launch(stream, blocks, hinted, (*arguments, *rest))
