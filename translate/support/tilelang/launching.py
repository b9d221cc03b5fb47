"""Launches a TileLang kernel, built for the call's arrays with the settings that are fastest."""

import math
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tilelang.language as T
import torch

from translate.support.shared.constants import converted
from translate.support.shared.lists import list_layout, list_rows, table_of
from translate.support.shared.tuning import Choices, Search, Settings, in_waves, row_parts, split
from translate.support.tilelang.building import open_sizes, pass_configs, simpler, try_compile, warp_size


class Constant:
    """Marks a parameter whose value the kernel is built for."""

    def __class_getitem__(cls, kind: Any) -> Any:
        return kind


def integers(**values: Any) -> list[Any]:
    for name, value in values.items():
        if type(value) is float and not value.is_integer():
            raise TypeError(f"`{name}` was translated as the `int` that it is marked, and is {value}")
    return list(values.values())


def as_constant(value: Any) -> Any:
    return T.dtype(str(value).removeprefix("torch.")) if isinstance(value, torch.dtype) else value


def is_absent(array: Any) -> bool:
    """A number or None may stand for an array that goes unused."""
    return array is None or isinstance(array, int | float)


def allows_tma(array: Any) -> bool:
    """Bulk copies need contiguous rows, each a multiple of 16 bytes after the last."""
    if is_absent(array):
        return True
    if not 0 < array.dim() <= 5 or not array.numel() or array.stride(-1) != 1:
        return False
    return all(stride and stride * array.itemsize % 16 == 0 for stride in array.stride()[:-1])


def for_tiles(elements: int, num_warps: int | None = None) -> Choices:
    """The thread counts worth timing for tiles of so many elements. `num_warps` is the caller's own choice."""
    warp = warp_size()
    threads = min(max(elements // 16, warp), 512)
    counts = (num_warps * warp, threads, threads // 2) if num_warps else (threads, threads // 2, 2 * threads)
    return {"threads": [count for count in dict.fromkeys(counts) if warp <= count <= max(elements, warp)]}


def for_product(
    elements: int,
    rows: int = 0,
    bulk: Sequence[Any] = (),
    num_warps: int | None = None,
    num_stages: int | None = None,
    **others: list[Any],
) -> Choices:
    """What is worth timing for accumulators of so many elements and rows. `bulk` are the arrays that TMA may read."""
    choices = dict(others)
    if num_stages and "stages" in choices:
        choices["stages"] = list(dict.fromkeys([num_stages, *choices["stages"][:2]]))
    if torch.version.hip and "stages" in choices:  # AMD's cards have less shared memory
        choices["stages"] = list(dict.fromkeys([min(choices["stages"][0], 2), *choices["stages"]]))
    if rows:
        choices["PARTS"] = [row_parts(elements, rows)]
        elements //= choices["PARTS"][0]
    warp = warp_size()
    few = min(1 << max(elements // 8, warp).bit_length() - 1, 4 * warp)  # T.gemm cannot share a tile among 3 warps
    choices["threads"] = [8 * warp] if elements > 2**14 else [4 * warp, 8 * warp] if elements >= 2**12 else [few]
    if num_warps in (2, 4, 8) and 16 * num_warps * warp <= elements <= 224 * num_warps * warp:  # more would spill
        choices["threads"] = list(dict.fromkeys([num_warps * warp, *choices["threads"]]))
    if bulk and not torch.version.hip and all(map(allows_tma, bulk)):
        choices["tma"] = [True, False]
    if elements >= 2**16:  # that spills anyway
        return {name: values[:1] for name, values in choices.items()}
    return choices


def as_value(array: Any) -> Any:
    """An array, or a list of them, as a compiled kernel takes it."""
    if isinstance(array, list | tuple):
        return table_of(list_rows(array), array[0].device)
    if is_absent(array):
        return None
    return array.detach() if array.dim() else array.detach().view(1)


def layout_of(array: Any) -> Any:
    """Its dtype, its alignment in bytes, and all else that a compiled kernel depends on."""
    if isinstance(array, list | tuple):
        rows = list_rows(array)
        alignment, *columns = list_layout(rows)
        return array[0].dtype, alignment, (len(rows), len(rows[0])), tuple(columns), array[0].get_device()
    if is_absent(array):
        return None
    return array.dtype, math.gcd(array.data_ptr(), 32), array.shape, array.stride(), array.get_device()


def grid_for(grid: Sequence[int], settings: Settings) -> tuple[int, ...]:
    blocks = split(grid, settings["PARTS"]) if "PARTS" in settings else (*grid, 1, 1)[:3]
    return in_waves(blocks, settings.get("waves", 1))


class Unfit(RuntimeError):
    """TileLang rejects a kernel's settings, or its shared memory does not fit the GPU."""


# By factory: each array's sizes so far, the compiled kernels, and the kernel and settings for each call.
SIZES: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()
COMPILED: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()
PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def build_arguments(factory: Any, arrays: dict[str, Any], constants: Sequence[Any]) -> list[Any]:
    """A size that has changed between calls is left open from then on."""
    sizes = SIZES.setdefault(factory, {})
    layouts = list(map(layout_of, arrays.values()))
    family = repr([constants, [layout and (layout[0], len(layout[2])) for layout in layouts]])
    result: list[Any] = []
    for (name, array), layout in zip(arrays.items(), layouts, strict=True):
        if is_absent(array):
            result += [(), (), T.uint8]
        elif isinstance(array, torch.Tensor):
            tensor = as_value(array)
            pairs = zip(sizes.get((family, name), tensor.shape), tensor.shape, strict=True)
            sizes[family, name] = [size if size == before else None for before, size in pairs]
            result += [*open_sizes(name, tensor, sizes[family, name]), as_constant(tensor.dtype)]
        else:
            dtype, _, table_shape, columns, _ = layout
            result += [table_shape, columns, as_constant(dtype)]
    return [*result, *(converted(each, as_constant) for each in constants)]


class BuildSearch(Search):
    toolkit = "tilelang"
    errors = (Unfit,)

    def __init__(self, factory: Any, built_from: list[Any], grid: Sequence[int], arrays: int, *call: Any) -> None:
        """The call's arguments start with so many arrays."""
        super().__init__(factory, *call)
        self.built_from = built_from
        self.built_text = str(built_from)  # now, since a build renames the symbols that its kernel assigns
        self.grid = grid
        self.arrays = arrays
        self.compiled = COMPILED.setdefault(factory, {})

    def own(self, settings: Settings) -> Settings:
        """Those that the factory takes. The rest are for the compiler, or for the grid."""
        others = ("vectorize", "wide", "tma", "reuse", "prove", "waves")
        return {name: value for name, value in settings.items() if name not in others}

    def key(self, settings: Settings) -> str:
        return str([self.built_text, self.own(settings), pass_configs(settings), torch.cuda.current_device()])

    def build(self, program: Any, settings: Settings, device: int) -> Any:
        return try_compile(program, settings, device)

    def compile(self, trials: list[Settings]) -> None:
        new = {self.key(each): each for each in trials if self.key(each) not in self.compiled}
        try:
            programs = [self.function(*self.built_from, **self.own(each)) for each in new.values()]
        except AssertionError as error:
            raise RuntimeError(f"{self.function.__name__}: an assertion fails: {error}") from error
        devices = [torch.cuda.current_device()] * len(new)
        with ThreadPoolExecutor() as pool:
            kernels = (pool.map if len(new) > 1 else map)(self.build, programs, new.values(), devices)
            self.compiled.update(zip(new, kernels, strict=True))

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        kernel = self.compiled[self.key(settings)]
        if isinstance(kernel, Exception):
            raise Unfit(str(kernel)) from kernel
        try:
            kernel(*map(as_value, arguments[: self.arrays]), *arguments[self.arrays :], *grid_for(self.grid, settings))
        except Exception as error:  # only a launch shows whether its shared memory fits
            if "shared memory" not in str(error):
                raise
            raise Unfit(str(error)) from error

    def first_that_runs(self, first: Settings, run: Callable[[Settings], object]) -> Settings:
        """Where TileLang rejects the settings, it moves to simpler ones."""
        errors = []
        settings: Settings | None = first
        while settings:
            self.compile([settings])
            try:
                run(settings)
            except Unfit as error:
                errors.append(error)
                settings = simpler(settings, str(error))
            else:
                return settings
        message = f"{self.function.__name__}: TileLang cannot build it for these arguments: {errors[0]}"
        raise RuntimeError(message) from errors[0].__cause__

    def launch_best(self, kind: Any, choices: Choices, constants: Sequence[Any]) -> None:
        """Launches the kernel, and keeps it for later calls of this kind."""
        best = self.best(choices, [*self.arguments[: self.arrays], *constants])
        settings = self.first_that_runs(best, lambda each: self.launch(each, self.arguments))
        plans = PLANS[self.function]
        if len(plans) >= 4096:
            plans.clear()
        plans[kind] = self.compiled[self.key(settings)], settings

    def fastest(self, best: Settings, choices: Choices) -> Settings:
        working = self.first_that_runs(best, self.measure)
        return super().fastest(working, {name: each for name, each in choices.items() if working[name] == best[name]})


def with_alignment(choices: Choices, layouts: Sequence[Any]) -> Choices:
    """Vectors, copies that run ahead and TMA need arrays that start on 16 bytes, and the widest vectors 32."""
    alignment = min((layout[1] for layout in layouts if layout), default=32)
    is_wide = alignment == 32 and not torch.version.hip and torch.cuda.get_device_capability()[0] >= 10
    result = choices | {"vectorize": [alignment >= 16], "wide": [is_wide]}
    if alignment < 16:
        result.pop("tma", None)
        if "stages" in result:
            result["stages"] = [0]
    return result


def launch_tuned(
    factory: Callable[..., Any],
    grid: Sequence[int],
    arrays: dict[str, Any],
    choices: Callable[[], Choices],
    scalars: Sequence[Any] = (),
    constants: Sequence[Any] = (),
    writes: Sequence[Any] = (),
    updates: Sequence[Any] | None = (),
) -> None:
    """Launches `factory(shape, strides, dtype, ..., *constants, **settings)`, with the fastest of the choices."""
    # `updates` are the arrays that the kernel both reads and writes, and is None for one that must not run twice.
    layouts = tuple(map(layout_of, arrays.values()))
    key = layouts, repr(constants)
    plans = PLANS.setdefault(factory, {})
    if key in plans:
        kernel, settings = plans[key]
        kernel(*map(as_value, arrays.values()), *scalars, *grid_for(grid, settings))
        return
    built_from = build_arguments(factory, arrays, constants)
    search = BuildSearch(factory, built_from, grid, len(arrays), [*arrays.values(), *scalars], writes, updates)
    search.launch_best(key, with_alignment(choices(), layouts), constants)
