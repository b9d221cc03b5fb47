"""What a kernel that takes pointers is built for, of its integers."""

from collections.abc import Sequence
from typing import Any


def factors_of(*sizes: Any, strides: Sequence[Any] = ()) -> tuple[int, ...]:
    """What a kernel is built for: 16 for a multiple of that, 1 for a stride of 1, and otherwise 0."""
    factors = [16 if type(size) is int and size % 16 == 0 else 0 for size in (*sizes, *strides)]
    for position, stride in enumerate(strides, len(sizes)):
        if type(stride) is int and stride == 1:
            factors[position] = 1
    return tuple(factors)


def are_positive(*integers: Any) -> bool:
    """Anything else stands for an integer that the kernel leaves alone."""
    return all(each > 0 for each in integers if isinstance(each, int))
