"""Turns the arguments of a Triton kernel into those of its translation."""

from typing import Any

import torch

# Triton's names for the dtypes that torch spells otherwise.
TORCH_NAMES = {
    "int1": "bool",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
    "fp8e4nv": "float8_e4m3fn",
    "fp8e4b8": "float8_e4m3fnuz",
    "fp8e5": "float8_e5m2",
    "fp8e5b16": "float8_e5m2fnuz",
}
PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter, torch.dtype, int, float, bool, str, type(None)}
NO_ARRAYS = {int, float, bool, type(None)}


def as_argument(value: Any) -> Any:
    """Triton's dtypes become torch's, its wrappers what they hold, and numbers Python's own."""
    if type(value) in PLAIN_TYPES or isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(as_argument, value))
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    kind = type(value).__name__
    if kind == "constexpr":
        return as_argument(value.value)
    if kind == "TensorWrapper":  # from `triton.reinterpret`
        return as_bytes_of(flat_view(value.base), as_argument(value.dtype))
    if hasattr(value, "primitive_bitwidth"):
        return getattr(torch, TORCH_NAMES.get(value.name, value.name))
    return value.item() if type(value).__module__ == "numpy" and value.shape == () else value


def as_bytes_of(array: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The same memory, less any bytes at its end that make no whole element."""
    count = array.nbytes // dtype.itemsize
    return array.view(torch.uint8)[: count * dtype.itemsize].view(dtype)


def flat_view(value: Any) -> Any:
    """What a pointer can reach: one axis, from a tensor's first element to the end of its storage."""
    if isinstance(value, torch.Tensor):
        size = value.untyped_storage().nbytes() // value.itemsize - value.storage_offset()
        if value.requires_grad:
            value = value.detach()
        return value.as_strided((size if size > 0 else 0,), (1,))
    if isinstance(value, tuple):
        return tuple(map(flat_view, value))
    return flat_view(as_argument(value.base)) if hasattr(value, "block_shape") else value


def flat(*pointers: Any, absent: Any = None) -> list[Any]:
    """None or a number may stand for an array that the kernel leaves alone. The kernel then takes `absent`."""
    return [absent if type(each) in NO_ARRAYS else flat_view(each) for each in pointers]


def checked_scalars(dtype: str | None, /, **values: Any) -> list[Any]:
    """Numbers of the dtype that the kernel was translated for. With None, it takes them as they come."""
    if dtype in ("int32", "int64", None):
        limit = 2**63 if dtype == "int64" else 2**31
        return [
            value if type(value) is int and -limit <= value < limit else checked_scalar(dtype, name, value)
            for name, value in values.items()
        ]
    return [checked_scalar(dtype, name, value) for name, value in values.items()]


def checked_scalar(dtype: str | None, name: str, value: Any) -> Any:
    value = 0 if value is None else value  # which the kernel leaves alone
    if not isinstance(value, int | float):
        raise TypeError(f"`{name}` was translated as a number, and is a {type(value).__name__}")
    if dtype is None and type(value) is not int:
        return value
    dtype = dtype or "int32"
    if "float" in dtype:
        return float(value)
    if isinstance(value, float):
        raise TypeError(f"`{name}` was translated as {dtype}, and is the float {value}")
    if dtype == "bool":
        return bool(value)
    limits = torch.iinfo(getattr(torch, dtype))
    if not limits.min <= value <= limits.max:
        raise OverflowError(f"`{name}` was translated as {dtype}, and is {value}: annotate it `tl.int64` in the source")
    return int(value)


def tuple_item(dtype: str, name: str, items: Any, position: int) -> Any:
    """One that the tuple lacks is read only where Triton would not compile the kernel."""
    is_there = isinstance(items, tuple) and -len(items) <= position < len(items)
    return checked_scalar(dtype, f"{name}[{position}]", items[position] if is_there else 0)


def require_integers(**values: Any) -> None:
    """Of arrays and of constants."""
    for name, value in values.items():
        if type(value) is float and not value.is_integer():
            raise TypeError(f"`{name}` was translated as an integer, and is {value}")
        if isinstance(value, torch.Tensor) and (value.dtype.is_floating_point or value.dtype is torch.bool):
            raise TypeError(f"`{name}` was translated as an array of integers, and is of {value.dtype}")
