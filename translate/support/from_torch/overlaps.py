"""Checks that an input which changes in place shares no memory with another."""

import math
from collections.abc import Sequence

import torch

from translate.support.from_torch.checks import Unsupported
from translate.support.from_torch.run_time_checks import as_check_op
from translate.support.shared.graphs import is_tracing


def byte_span(tensor: torch.Tensor, row: float = math.inf) -> int:
    """How many bytes its elements spread over. Axes that step by whole rows of so many bytes do not count."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    steps = ((size - 1, stride * tensor.itemsize) for size, stride in axes)
    return tensor.itemsize + sum(count * step for count, step in steps if step % row)


def may_overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    distance = b.data_ptr() - a.data_ptr()
    if distance >= byte_span(a) or -distance >= byte_span(b):
        return False
    # They may still be different columns of one matrix.
    rows = (stride * a.itemsize for stride in a.stride() if stride)
    return not any(distance % row >= byte_span(a, row) and -distance % row >= byte_span(b, row) for row in rows)


def require_no_overlap(tensors: Sequence[torch.Tensor], changed: int) -> None:
    """So many of the tensors, from the first, change."""
    storages = [tensor.untyped_storage() for tensor in tensors]
    if storages[0].device.type == "meta":
        return
    within_reach: list[tuple[int, int]] = []  # of the tensors so far, those whose storage has not ended, with that end
    for start, n in sorted((storage.data_ptr(), n) for n, storage in enumerate(storages)):
        within_reach = [(end, m) for end, m in within_reach if end > start]
        for _, m in within_reach:
            if min(m, n) < changed and may_overlap(tensors[m], tensors[n]):
                raise Unsupported("an input that changes in place overlaps another input")
        within_reach.append((start + storages[n].nbytes(), n))


@as_check_op
def check_overlap(tensors: list[torch.Tensor], changed: int) -> None:
    require_no_overlap(tensors, changed)


def require_unshared(changed: Sequence[torch.Tensor], others: Sequence[torch.Tensor]) -> None:
    """The kernels read every input before they change one, so they would miss a change that shows in another."""
    for tensor in changed:
        if any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)):
            raise Unsupported("an input that changes in place has elements that share memory")
    tensors = [*changed, *others]
    if is_tracing():  # a graph has no guard on addresses
        is_apart = check_overlap([tensor.detach() for tensor in tensors], len(changed))
        torch._assert_async(is_apart, "inputs overlap")  # with no message, a graph would drop it
    else:
        require_no_overlap(tensors, len(changed))
