"""For kernels whose source took any library's arrays, streams, numbers and dtypes. It replaces parts of `launching`."""

import copy
import enum
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Self

import torch

from translate.support.shared.launching import Launcher


def dtype_name(value: Any) -> str | None:
    """The name of a dtype of torch, NumPy or cuTile. None for anything else."""
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if type(value).__name__ == "DType" and hasattr(value, "bitwidth"):
        return value.name.rstrip("_")
    kind = getattr(value, "type", value)
    if isinstance(kind, type) and kind.__module__ in ("numpy", "ml_dtypes"):
        return kind.__name__.rstrip("_")
    return None


def member_name(value: Any) -> str | None:
    """The full name of a member of one of cuTile's enumerations. None for anything else."""
    is_member = type(value).__name__ in ("PaddingMode", "RoundingMode", "MemoryOrder", "MemoryScope")
    return f"{type(value).__name__}.{value.name}" if is_member and isinstance(value, enum.Enum) else None


class Padding(float):
    """A padding mode as a kernel has it: the number to pad with, which compares by the mode's name."""

    name: str

    def __new__(cls, name: str) -> Self:
        numbers = {"NEG_ZERO": "-0.0", "NAN": "nan", "POS_INF": "inf", "NEG_INF": "-inf"}
        self = super().__new__(cls, numbers.get(name.removeprefix("PaddingMode."), "0.0"))
        self.name = name
        return self

    def __eq__(self, other: object) -> bool:
        return float(self) == other if type(other) in (int, float) else self.name == getattr(other, "name", other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


def from_interface(array: Any) -> torch.Tensor:
    """torch rejects read-only arrays and some dtypes, so it is shown writable integers of the same size."""
    given = array.__cuda_array_interface__
    if min(given.get("strides") or [0]) < 0:
        raise ValueError("an array's strides must not be negative")
    code = given["typestr"][1]
    size = int(given["typestr"][2:])
    kinds = {"i": "int", "u": "uint", "f": "float", "V": "bfloat"}
    dtype = torch.bool if code == "b" else getattr(torch, f"{kinds.get(code)}{8 * size}", None)
    if dtype is None or given["typestr"][0] == ">":
        raise TypeError(f"a kernel cannot take an array of type {given['typestr']}")
    shown = given | {"typestr": f"<i{size}" if size > 1 else "|i1", "data": (given["data"][0], False), "stream": None}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=shown, owner=array)).view(dtype)


def as_tensor(array: Any) -> Any:
    """A tensor on the memory of another library's array. Anything else stays as it is."""
    if isinstance(array, torch.Tensor):
        return array
    if not hasattr(array, "__dlpack__"):
        return from_interface(array) if hasattr(array, "__cuda_array_interface__") else array
    if min(getattr(array, "strides", None) or [0]) < 0:
        raise ValueError("an array's strides must not be negative")
    return torch.from_dlpack(array.__dlpack__(stream=-1))  # the launch's own stream orders the work


def as_argument(value: Any) -> Any:
    """Arrays become tensors on the same memory, dtypes torch's, and numbers Python's own."""
    if type(value) in (int, float, bool, type(None)) or isinstance(value, torch.Tensor | torch.SymInt | Padding):
        return value
    if name := dtype_name(value):
        return getattr(torch, name)
    if type(value) in (list, tuple):
        return type(value)(map(as_argument, value))
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if type(value).__module__ == "numpy" and not value.shape:
        return value.item()
    if name := member_name(value):
        return Padding(name) if name.startswith("PaddingMode") else name
    if hasattr(value, "__dataclass_fields__"):
        value = copy.copy(value)
        for field in value.__dataclass_fields__:
            object.__setattr__(value, field, as_argument(getattr(value, field)))
    return as_tensor(value)


def as_stream(stream: Any) -> Any:
    """torch's own stream, or the handle of another library's."""
    if hasattr(stream, "cuda_stream") or type(stream) is torch.Stream:
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    stream = getattr(stream, "ptr", stream)  # CuPy's
    stream = getattr(stream, "handle", stream)  # Numba's
    return int(getattr(stream, "value", stream) or 0)  # a ctypes pointer


PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter, int, float, bool, type(None)}


class ForeignLauncher(Launcher):
    """Also takes other libraries' arrays and streams. `captured` reads values from the code around the kernel."""

    def __init__(self, function: Callable[..., None], writes: Sequence[str], captured: Any = None) -> None:
        super().__init__(function, writes)
        self.captured = captured

    def run(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any], /, **captured: Any) -> None:
        if not PLAIN_TYPES.issuperset(map(type, arguments)):
            arguments = as_argument(list(arguments))
        if self.captured:
            captured = self.captured.values(self.names, arguments)
        super().run(as_stream(stream), grid, arguments, **captured)

    def trace(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        super().trace(grid, [as_argument(each) for each in arguments])

    def time(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> float:
        return super().time(as_stream(stream), grid, as_argument(list(arguments)))

    def replace_hints(self, **hints: Any) -> "ForeignLauncher":
        other = copy.copy(self)
        other.captured = self.captured and self.captured.anew()
        return other


def launcher(writes: Sequence[str], captured: Any = None) -> Callable[[Callable[..., None]], Launcher]:
    """`writes` names the arrays that the kernel changes."""
    return functools.partial(ForeignLauncher, writes=writes, captured=captured)
