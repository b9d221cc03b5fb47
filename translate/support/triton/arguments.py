"""Turns a launch function's arguments into a Triton kernel's."""

import functools
import importlib
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from translate.support.shared.constants import converted
from translate.support.shared.lists import list_layout, list_rows, table_of
from translate.support.shared.tuning import THIS_THREAD


def strided(*arrays: Any) -> list[Any]:
    """A kernel takes each array with its shape and its strides. A number or None may stand for one that goes unused."""
    result: list[Any] = []
    for array in arrays:
        result += (array, tuple(array.shape), array.stride()) if isinstance(array, torch.Tensor) else (array, (), ())
    return result


def shaped(*arrays: Any) -> list[Any]:
    """A kernel takes each contiguous array with its shape."""
    result: list[Any] = []
    for array in arrays:
        result += (array, tuple(array.shape)) if isinstance(array, torch.Tensor) else (array, ())
    return result


def listed(arrays: Sequence[torch.Tensor] | None) -> tuple[Any, Any, Any]:
    """A kernel takes a list as its first array, a table of its length and its arrays, and that table's layout."""
    if arrays is None:
        return None, None, None
    rows = list_rows(arrays)
    first = arrays[0].detach()
    first.members = list(arrays)  # tuning may have to copy them
    numbers = (len(rows), *(number for row in rows for number in row))
    return first, table_of(numbers, first.device), list_layout(rows)


class WholeFloat(float):
    """Triton's cache would take 1.0 for 1 and -0.0 for 0.0, and run the other one's kernel."""

    def __hash__(self) -> int:
        return hash(repr(self))


def as_constant(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        name = str(value).removeprefix("torch.")
        return getattr(tl, {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}.get(name, name))
    return WholeFloat(value) if type(value) is float and value.is_integer() else value


def constants(*values: Any) -> list[Any]:
    return [value if type(value) is int else converted(value, as_constant) for value in values]


def scalars(*values: Any) -> Sequence[Any]:
    """Triton's interpreter raises on a bool, unless that is one of its own tensors already."""
    return converted(values, interpreted_flag) if triton.knobs.runtime.interpret else values


def interpreted_flag(value: Any) -> Any:
    if not isinstance(value, bool):
        return value
    handle = importlib.import_module("triton.runtime.interpreter").TensorHandle(torch.tensor([value]).numpy(), tl.int1)
    return tl.tensor(handle, tl.int1)


def divisor(number: int) -> int:
    """Where it is one that allows vectors, and that Triton does not find itself."""
    return math.gcd(number, 16) if math.gcd(number, 16) in (4, 8) else 1


@functools.lru_cache(4096)
def traits_of(layouts: tuple[Any, ...], others: tuple[Any, ...]) -> dict[str, Any]:
    is_wide = any(sum(map(operator.mul, shape, strides)) >= 2**31 for shape, strides, _, _ in layouts)
    is_hinted = is_wide
    hints = []
    marks = list(others)
    for shape, strides, misalignment, device in layouts:
        has_vectors = 1 in strides and not misalignment
        row_lengths = [size if stride == 1 else 1 for size, stride in zip(shape, strides, strict=True)]
        divisors = [divisor(number) if has_vectors else 1 for number in (*row_lengths, *strides)]
        hints.append(int("".join(map(str, [64 if is_wide else 32, *divisors]))))
        is_hinted |= max(divisors, default=1) > 1
        marks += [math.prod(shape).bit_length(), misalignment, device]
        marks += [0 if number == 1 else math.gcd(number, 16) for number in (*shape, *strides)]
    return {"size_class": hash(tuple(marks)) % 2**31, "HINTS": tuple(hints) if is_hinted else None}


def traits(*arrays: Any, others: Sequence[Any] = ()) -> dict[str, Any]:
    """The kernel's `HINTS` for these arrays, and a `size_class` that is equal where one configuration will do."""
    # `others` are its lists of arrays, and its integers.
    layouts = [
        (each.shape, each.stride(), each.data_ptr() % 16, each.get_device())
        if isinstance(each, torch.Tensor)
        else ((), (), 0, 0)
        for each in arrays
    ]
    marks = [
        each[0].numel().bit_length() if isinstance(each, list | tuple) else (each or 0) % 16 == 0 for each in others
    ]
    if getattr(THIS_THREAD, "is_paused", False):  # Triton's tuner would keep the first choices for good
        marks.append(-1)
    return traits_of(tuple(layouts), tuple(marks))


def descriptor(arguments: dict[str, Any], name: str, block: list[int], unless: bool = False) -> TensorDescriptor | None:
    """None unless TMA can read the array: it needs contiguous rows that start on 16 bytes."""
    array = arguments[name]
    if unless or not arguments["USE_TMA"] or not isinstance(array, torch.Tensor) or array.dim() != len(block):
        return None
    if not array.numel() or array.stride(-1) != 1 or min(block) <= 0:
        return None
    in_bytes = [array.data_ptr(), *(count * array.itemsize for count in (*array.stride()[:-1], block[-1]))]
    if not all(each and each % 16 == 0 for each in in_bytes):
        return None
    order = sorted(range(len(block)), key=lambda axis: block[axis] != 1)  # as in `box_order`
    return TensorDescriptor(array, *([sizes[axis] for axis in order] for sizes in (array.shape, array.stride(), block)))
