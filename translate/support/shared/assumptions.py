"""Checks what `--assume` said of every call."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch


class BrokenAssumption(ValueError):
    """The file was translated with `--assume`, and this call is not one of those."""

    def __init__(self, assumption: str, found: str) -> None:
        super().__init__(assumption, found)

    def __str__(self) -> str:
        return "this was translated with --assume {!r}, and here {}".format(*self.args)


def named_tensors(arrays: dict[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    for name, array in arrays.items():
        if isinstance(array, torch.Tensor):
            yield name, array
        elif isinstance(array, list | tuple):
            yield from ((f"{name}[{position}]", each) for position, each in enumerate(array))


def require_contiguous(**arrays: Any) -> None:
    for name, array in named_tensors(arrays):
        if not array.is_contiguous():
            found = f"`{name}` has the shape {tuple(array.shape)} and the strides {array.stride()}"
            raise BrokenAssumption("contiguous", found)


def require_aligned(**arrays: Any) -> None:
    """Each array starts on 16 bytes, and so does each of its rows."""
    for name, array in named_tensors(arrays):
        is_traced = torch.compiler.is_compiling() or isinstance(array, torch._subclasses.FakeTensor)
        if excess := 0 if is_traced else array.data_ptr() % 16:  # a traced tensor has no address
            raise BrokenAssumption("aligned", f"`{name}` starts {excess} bytes past a multiple of 16")
        for size, stride in zip(array.shape[:-1], array.stride(), strict=False):
            if size > 1 and stride * array.itemsize % 16:
                raise BrokenAssumption("aligned", f"`{name}` has rows that are {stride * array.itemsize} bytes apart")


def require_sizes(condition: str, test: Callable[..., Any], /, **values: Any) -> None:
    """`test` is the condition as a function of the values."""
    for name, value in values.items():
        if hasattr(value, "__index__") and not isinstance(value, int | torch.Tensor | torch.SymInt):
            values[name] = operator.index(value)
    try:
        if test(**values):
            return
    except (AttributeError, IndexError, TypeError, ZeroDivisionError):  # such as an axis that an array lacks
        pass
    found = [
        f"`{name}` has the shape {tuple(value.shape)}" if isinstance(value, torch.Tensor) else f"`{name}` is {value}"
        for name, value in values.items()
    ]
    raise BrokenAssumption(condition, ", ".join(found))
