"""What a kernel that came from cuTile takes from the code around it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.shared.foreign import as_argument, dtype_name, member_name


def frozen(function: Any) -> Any:
    """A copy of a function that sees its globals and closure variables as they are now."""
    cells = tuple(type(cell)(cell.cell_contents) for cell in function.__closure__ or ())
    return type(function)(function.__code__, dict(function.__globals__), None, function.__defaults__, cells)


def specialisation(argument: Any, is_constant: bool) -> Any:
    """What cuTile compiles a kernel for, of one argument."""
    if isinstance(argument, torch.Tensor):
        shape = [(size == 1, size % 16 == 0) for size in argument.shape]
        strides = [(stride == 1, stride * argument.itemsize % 16 == 0) for stride in argument.stride()]
        return argument.dtype, shape, strides, argument.data_ptr() % 16 == 0
    if isinstance(argument, list | tuple):
        items = argument[:1] if isinstance(argument, list) else argument
        return [specialisation(each, is_constant) for each in items]
    return argument if is_constant else type(argument)


def described(value: Any) -> str:
    """A value as text that is the same whichever library's dtype or enumeration it is."""
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(described, value)) + ")"
    if isinstance(value, bool | int | float | str | None):
        return repr(as_argument(value))
    function = getattr(value, "orig_func", value)
    return dtype_name(value) or member_name(value) or getattr(function, "__name__", repr(value))


class Captured:
    """Reads a kernel's globals and closure variables when cuTile does: once, at the first launch."""

    # `assumed` gives those that the kernel was translated for, each with the text of its value then. With `constants`,
    # the names of its constant parameters, attributes are read again for each kind of call that cuTile compiles anew.

    def __init__(
        self,
        values: Callable[[], dict[str, Any]] = dict,
        assumed: Callable[[], dict[str, tuple[Any, str]]] = dict,
        constants: Sequence[str] | None = None,
    ) -> None:
        self.functions = values, assumed
        self.constants = constants
        self.readers: list[Any] = []
        self.readings: dict[str, dict[str, Any]] = {}

    def values(self, names: Sequence[str], arguments: Sequence[Any]) -> dict[str, Any]:
        kind = ""
        if self.constants is not None:
            pairs = zip(names, arguments, strict=True)
            kind = str([specialisation(argument, name in self.constants) for name, argument in pairs])
        if kind not in self.readings:
            self.readings[kind] = self.read()
        return self.readings[kind]

    def read(self) -> dict[str, Any]:
        if not self.readers:
            self.readers += [each if each is dict else frozen(each) for each in self.functions]
        values, assumed = self.readers
        for name, (value, expected) in assumed().items():
            if value is not ... and (found := described(value)) != expected:
                message = f"`{name}` is {found}, and the kernel was translated for {expected}: translate it again"
                raise ValueError(message)
        return {name: as_argument(value) for name, value in values().items()}

    def anew(self) -> "Captured":
        """For a copy of the kernel with other hints, which cuTile compiles anew."""
        other = copy.copy(self)
        if self.constants is not None:
            other.readings = {}
        return other


FIRST_SEEN: dict[str, Any] = {}


def first_seen(value: Any, *readers: str | None) -> Any:
    """cuTile keeps each helper's globals from the first kernel that compiled it. None stands for the kernel itself."""
    seen = [FIRST_SEEN.setdefault(reader, value) if reader else value for reader in readers]
    if len(set(map(described, seen))) > 1:
        raise ValueError(f"{readers[0]} has changed since that helper was compiled, and the kernel needs one value")
    return seen[0]
