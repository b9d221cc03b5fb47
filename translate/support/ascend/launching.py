"""Builds, tunes and launches kernels for Ascend. An output has `torch.npu` wherever support code says `torch.cuda`."""

from collections.abc import Callable, Sequence
from typing import Any

import tilelang
import tilelang.ascend.language as T
import torch

from translate.support.shared.tuning import Choices, Settings, next_power_of_two, split


def core_count(with_cube: bool = False) -> int:
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    return card.cube_core_num if with_cube else card.vector_core_num


def on_stream(stream: Any, device: int, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls `function(stream, ...)`, with that device and stream current. A number is a stream's handle."""
    with torch.cuda.device(device):
        if type(stream) is torch.Stream:
            ids = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
            stream = torch.cuda.Stream(**ids)
        elif not hasattr(stream, "cuda_stream"):
            stream = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
        with torch.cuda.stream(stream):
            return function(stream, *arguments, **keywords)


def row_parts(elements: int, rows: int) -> int:
    """Among how many blocks to split an accumulator's rows, so that each part takes 64 KB of the Unified Buffer."""
    return max(min(next_power_of_two(-(-elements // 2**14)), rows // 16), 1)


def for_core(elements: int, rows: int = 0, **others: list[Any]) -> Choices:
    """What is worth timing for tiles of so many elements. `rows` are those of an accumulator that may be split."""
    choices = dict(others)
    if rows:
        choices["PARTS"] = [row_parts(elements, rows)]
        elements //= choices["PARTS"][0]
    threads = min(max(next_power_of_two(elements // 16), 32), 512)
    return choices | {"threads": [threads, 2 * threads]}


def with_alignment(choices: Choices, layouts: Sequence[Any]) -> Choices:
    """The threads' vectors need arrays that start on 8 bytes."""
    return choices | {"vectorize": [all(layout[1] >= 8 for layout in layouts if layout)]}


def grid_for(grid: Sequence[int], settings: Settings) -> tuple[int, ...]:
    x, y, z = split(grid, settings["PARTS"]) if "PARTS" in settings else (*grid, 1, 1)[:3]
    if x * y * z > 2**31 - 2**16:
        raise ValueError(f"the cores count their blocks in 32 bits, and cannot take a grid of {x * y * z}")
    return x, y, z


def open_sizes(name: str, array: torch.Tensor, fixed: Sequence[int | None]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Each shape gets its own kernel. With symbolic sizes, TileLang's scheduler takes a minute, not a second."""
    shape = tuple(array.shape)
    strides = array.stride()
    if sum(size * stride for size, stride in zip(shape, strides, strict=True)) >= 2**31:
        return shape, tuple(map(T.int64, strides))  # TileLang would fold its offsets in 32 bits
    return shape, strides


def pass_configs(settings: Settings) -> dict[str, Any]:
    return {"tirx.disable_vectorize": not settings["vectorize"]}


def try_compile(program: Any, settings: Settings, device: int) -> Any:
    """The compiled kernel, or the error that TileLang raised."""
    try:
        with torch.cuda.device(device):
            return tilelang.compile(program, target="ascend", pass_configs=pass_configs(settings))
    except Exception as error:  # its passes raise every kind
        return error


def simpler(settings: Settings, error: str) -> Settings | None:
    """The settings to try after an error, if there are any left."""
    steps: Settings = {"vectorize": False} if "vector type" in error else {}
    steps["stages"] = 1
    if "capacity" not in error:
        steps |= {"vectorize": False, "threads": 32}
    return next((settings | {name: value} for name, value in steps.items() if settings.get(name, value) != value), None)
