"""Puts a launch into the graph of torch.compile or torch.export, as one custom op."""

import ast
import itertools
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from translate.support.shared.timing import tensors_in

# A graph names the kernel that it launches.
LAUNCHERS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
KERNEL_NUMBERS: dict[str, int] = {}


def register(launcher: Any) -> str:
    """Returns its name in graphs. A function may make any number of kernels of one name."""
    name = f"{launcher.__module__}.{launcher.__qualname__}"
    KERNEL_NUMBERS[name] = KERNEL_NUMBERS.get(name, 0) + 1
    name += f"#{KERNEL_NUMBERS[name]}"
    LAUNCHERS[name] = launcher
    return name


def to_operands(value: Any, written: Sequence[torch.Tensor], operands: dict[str, list[Any]]) -> tuple[str, Any]:
    """Adds the value to the op's operands, and returns a literal that says where it went."""
    if value is None or isinstance(value, bool | str):
        return "literal", value
    if isinstance(value, torch.dtype):
        return "dtype", str(value).removeprefix("torch.")
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return kind, [to_operands(each, written, operands) for each in value]
    if isinstance(value, torch.Tensor):
        kind = "written" if any(value is each for each in written) else "read"
    elif isinstance(value, int | torch.SymInt):
        kind = "integers"
    elif isinstance(value, float | torch.SymFloat):
        kind = "floats"
    else:
        raise TypeError(f"a graph cannot pass a {type(value).__name__} to a kernel")
    operands[kind].append(value)
    return kind, None


def from_operands(place: tuple[str, Any], operands: dict[str, Iterator[Any]]) -> Any:
    kind, detail = place
    if kind == "literal":
        return detail
    if kind == "dtype":
        return getattr(torch, detail)
    if kind in operands:
        return next(operands[kind])
    items = [from_operands(each, operands) for each in detail]
    return items if kind == "list" else tuple(items)


def is_tracing() -> bool:
    """Whether a graph is being recorded. In torch 2.11, `is_compiling` leaves out what runs on fake tensors."""
    return torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None


def op_name(verb: str) -> str:
    """An op is named after this module. Another module of that name keeps its own."""
    module = re.sub(r"\W", "_", __name__, flags=re.ASCII)
    names = (f"{verb}_{module}_{number}" for number in itertools.count(1))
    return "kernels::" + next(each for each in names if not hasattr(torch.ops.kernels, each))


def as_launch_op(function: Callable[..., None]) -> Any:
    schema = "(str kernel, str places, Tensor(a!)[] written, Tensor[] read, SymInt[] integers, float[] floats) -> ()"
    return torch.library.custom_op(op_name("launch"), function, mutates_args=["written"], schema=schema)


@as_launch_op
def launch_op(kernel: str, places: str, written: Any, read: Any, integers: Any, floats: Any) -> None:
    operands = {"written": iter(written), "read": iter(read), "integers": iter(integers), "floats": iter(floats)}
    grid, arguments = from_operands(ast.literal_eval(places), operands)
    first = next(tensors_in(arguments))
    stream = torch.cuda.current_stream(first.device) if first.device.type == "cuda" else None
    LAUNCHERS[kernel].run(stream, grid, arguments)


def add_to_graph(kernel: str, grid: Sequence[int], arguments: Sequence[Any], writes: Sequence[Any]) -> None:
    operands: dict[str, list[Any]] = {"written": [], "read": [], "integers": [], "floats": []}
    places = to_operands((tuple(grid), tuple(arguments)), list(tensors_in(writes)), operands)
    launch_op(kernel, str(places), *operands.values())
