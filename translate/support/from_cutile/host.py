"""Counterparts of the functions that host code called in cuTile."""

import contextlib
import functools
import inspect
import zlib
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from translate.support.shared.foreign import as_argument, as_stream
from translate.support.shared.launching import device_of, on_stream
from translate.support.shared.timing import tensors_in, with_copies
from translate.support.shared.tuning import IS_PINNED, call_kind, checksum, note_winner, written_winner
from translate.support.shared.winners import keep, recall


def launch(stream: Any, grid: Sequence[int], kernel: Any, args: Sequence[Any], **options: Any) -> None:
    kernel(stream, grid, *args)


def with_hints(kernel: Any = None, **hints: Any) -> Any:
    return kernel.replace_hints(**hints) if kernel else functools.partial(with_hints, **hints)


def kept_time(kernel: Any, stream: Any, grid: Sequence[int], args: Sequence[Any]) -> float:
    """The microseconds that a launch takes. Only the first process to ask measures that."""
    if not hasattr(kernel, "function"):  # it was not translated
        return kernel.time(stream, grid, args)
    if not torch.cuda.is_available():  # under Triton's interpreter, any that runs will do
        try_launch(kernel, stream, grid, args)
        return 1.0
    args = as_argument(list(args))
    captured = kernel.captured.values(kernel.names, args) if kernel.captured else {}
    shapes = [each.shape for each in tensors_in(args)]
    call = zlib.crc32(repr([*map(call_kind, [*args, *captured.values()]), *shapes, *grid]).encode())
    file = checksum(inspect.getmodule(kernel.function) or kernel.function.__code__)
    key = f"{kernel.__name__} {file} | {torch.cuda.get_device_name()} | torch {torch.__version__} | {call}"
    if not isinstance(recall(key).get("time"), float):
        keep(key, time=kernel.time(stream, grid, args))
    return recall(key)["time"]


def try_launch(kernel: Any, stream: Any, grid: Sequence[int], args: Sequence[Any]) -> None:
    """Launches once, on copies of what the kernel writes."""
    if not hasattr(kernel, "function"):  # it was not translated
        kernel.time(stream, grid, args)
        return
    args = as_argument(list(args))

    def run(current: Any) -> None:
        kernel.run(current, grid, with_copies(args, kernel.written(args)))

    on_stream(as_stream(stream), device_of(args), run)


def search_kind(configs: Sequence[Any], args_fn: Callable[[Any], Sequence[Any]]) -> str:
    """What tells one search from another: how many configurations it has, and the arguments of the first."""
    parts = [f"{len(configs)} configurations"]
    with contextlib.suppress(Exception):  # the search reports that
        parts += map(call_kind, as_argument(list(args_fn(configs[0]))))
    return ", ".join(parts)


def exhaustive_search(
    search_space: Iterable[Any],
    stream: Any,
    grid_fn: Callable[[Any], Sequence[int]],
    kernel: Any,
    args_fn: Callable[[Any], Sequence[Any]],
    hints_fn: Callable[[Any], dict[str, Any]] | None = None,
    **options: Any,
) -> SimpleNamespace:
    """Times every configuration, and skips those that fail."""
    # If the file has the winner, or is pinned, nothing is timed: the first that runs is taken, the winner first.
    configs = list(search_space)
    kind = search_kind(configs, args_fn)
    winner, is_known = written_winner(kernel, kind)
    is_settled = is_known or IS_PINNED
    positions = list(range(len(configs)))
    if is_settled:
        positions.sort(key=lambda position: position != winner.get("position"))
    successes = {}
    failures = []
    for position in positions:
        config = configs[position]
        try:
            base = kernel if hasattr(kernel, "replace_hints") else kernel(config)
            hinted = base.replace_hints(**(hints_fn(config) if hints_fn else {}))
            if is_settled:
                try_launch(hinted, stream, grid_fn(config), args_fn(config))
                time = winner.get("time_us", 1.0)
            else:
                time = kept_time(hinted, stream, grid_fn(config), args_fn(config))
        except NotImplementedError:
            raise
        except Exception as error:  # noqa: BLE001 - each toolkit's compiler has errors of its own
            failures.append((config, type(error), str(error)))
        else:
            successes[position] = SimpleNamespace(config=config, mean_us=time, num_samples=7, error_margin_us=0.0)
            if is_settled:
                break
    if not successes:
        raise ValueError(f"No valid config found in search space: {failures[:1]}")
    best = min(successes, key=lambda position: successes[position].mean_us)
    if not is_settled:
        note_winner(kernel, kind, {"position": best, "time_us": successes[best].mean_us})
    return SimpleNamespace(best=successes[best], successes=list(successes.values()), failures=failures)
