"""Times launches, in a way that the caller's arrays never show."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch


def tensors_in(values: Sequence[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def span(tensor: torch.Tensor) -> int:
    """How many elements lie between a tensor's first and its last, both included."""
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def end_address(tensor: torch.Tensor) -> int:
    return tensor.data_ptr() + span(tensor) * tensor.itemsize


def overlapping(tensors: Sequence[torch.Tensor]) -> list[list[torch.Tensor]]:
    """Groups the tensors that share memory."""
    groups: list[list[torch.Tensor]] = []
    for tensor in sorted(tensors, key=torch.Tensor.data_ptr):
        if groups and tensor.data_ptr() < max(map(end_address, groups[-1])):
            groups[-1].append(tensor)
        else:
            groups.append([tensor])
    return groups


def stand_ins(tensors: Sequence[torch.Tensor], keeps_values: bool) -> dict[int, torch.Tensor]:
    """A new tensor for each, by its id. They lie in one buffer, as far apart and as aligned as they were."""
    start = tensors[0].data_ptr() // 64 * 64
    memory = torch.empty(max(map(end_address, tensors)) - start, dtype=torch.uint8, device=tensors[0].device)
    result = {}
    for tensor in tensors:
        flat = memory[tensor.data_ptr() - start : end_address(tensor) - start].view(tensor.dtype)
        if keeps_values:
            flat.copy_(tensor.detach().as_strided((span(tensor),), (1,)))
        result[id(tensor)] = flat.as_strided(tensor.shape, tensor.stride())
    return result


def with_copies(arguments: Sequence[Any], updates: Sequence[Any], writes: Sequence[Any] = ()) -> list[Any]:
    """The arguments, with copies of those in `updates`, and blank memory for the others in `writes`."""
    updated = set(map(id, tensors_in(updates)))
    written = updated | set(map(id, tensors_in(writes)))
    copies: dict[int, torch.Tensor] = {}
    for group in overlapping([each for each in tensors_in(arguments) if each.numel()]):
        if not written.isdisjoint(map(id, group)):
            copies |= stand_ins(group, keeps_values=len(group) > 1 or id(group[0]) in updated)
    return [replaced(each, copies) for each in arguments]


def replaced(value: Any, copies: dict[int, torch.Tensor]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(replaced(each, copies) for each in value)
    return copies.get(id(value), value)


def time_launch(launch: Callable[[list[Any]], object], fresh_arguments: Callable[[], list[Any]]) -> float:
    """The microseconds that one launch takes on the current stream."""
    intervals: list[Any] = []
    head_start = 1
    while len(intervals) < 7:
        arguments = fresh_arguments()
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        for _ in range(head_start):  # this empties the L2 cache, while the launch is queued
            torch.zeros(2**28, dtype=torch.int8, device="cuda")
        start.record()
        try:
            launch(arguments)
        finally:
            end.record()
        if start.query() and head_start < 16:  # the GPU may have waited for the host, whose time does not count
            head_start *= 2
        else:
            intervals.append((start, end))
    torch.cuda.current_stream().synchronize()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in intervals)
