"""For a package in which some kernels were not translated, and still run on cuTile. It replaces parts of `host`."""

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

from translate.support.from_cutile.host import exhaustive_search
from translate.support.from_cutile.stand_ins import DType, StandIn


def source_toolkit() -> ModuleType:
    """Some of the package's kernels were not translated, and still run on it."""
    return importlib.import_module("cuda.tile")


def is_translated(kernel: Any) -> bool:
    return hasattr(kernel, "writes")


def as_original(value: Any) -> Any:
    """That toolkit's own dtype or member, in place of one of those defined here."""
    if not isinstance(value, StandIn):
        return value
    owner = source_toolkit() if isinstance(value, DType) else getattr(source_toolkit(), type(value).__name__)
    return getattr(owner, value.name)


def launch(stream: Any, grid: Sequence[int], kernel: Any, args: Sequence[Any], **options: Any) -> None:
    if is_translated(kernel):
        kernel(stream, grid, *args)
    else:
        source_toolkit().launch(stream, grid, kernel, tuple(map(as_original, args)), **options)


def with_hints(kernel: Any = None, **hints: Any) -> Any:
    if not kernel:
        return functools.partial(with_hints, **hints)
    return kernel.replace_hints(**hints) if is_translated(kernel) else source_toolkit().kernel(kernel, **hints)


def bridged_exhaustive_search(
    search_space: Iterable[Any],
    stream: Any,
    grid_fn: Callable[[Any], Sequence[int]],
    kernel: Any,
    args_fn: Callable[[Any], Sequence[Any]],
    hints_fn: Callable[[Any], dict[str, Any]] | None = None,
    **options: Any,
) -> Any:
    if is_translated(kernel) or not hasattr(kernel, "replace_hints"):
        return exhaustive_search(search_space, stream, grid_fn, kernel, args_fn, hints_fn, **options)

    def originals(config: Any) -> tuple[Any, ...]:
        return tuple(map(as_original, args_fn(config)))

    search = source_toolkit().tune.exhaustive_search
    return search(search_space, stream, grid_fn, kernel, originals, hints_fn, **options)
