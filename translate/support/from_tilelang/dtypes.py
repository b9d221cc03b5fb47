"""TileLang's dtypes and enumerations."""

import enum
import re
from typing import Any, Self

import torch


class DTypeName(str):
    """A dtype as TileLang has it: its name, with a few attributes."""

    lanes = 1
    plain_name: str  # for Dynamo, which cannot read a subclass of `str`

    def __new__(cls, dtype: Any) -> Self:
        if isinstance(dtype, cls):
            return dtype
        aliases = {"short": "int16", "int": "int32", "long": "int64", "uint": "uint32", "float": "float32"}
        aliases |= {"double": "float64", "bool_": "bool"}
        name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
        self = super().__new__(cls, aliases.get(name, name))
        self.plain_name = str(self)
        return self

    @property
    def bits(self) -> int:
        return 8 if self == "bool" else int(re.findall(r"\d+", self)[0])

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    itemsize = bytes

    def as_torch(self) -> torch.dtype:
        return torch_dtype(self.plain_name)

    def is_float4(self) -> bool:
        return "float4" in self

    def __call__(self, value: Any) -> Any:
        """The number, rounded to this dtype."""
        if not isinstance(value, int | float):
            return value
        exact = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else torch.int64, device="cpu")
        return exact.to(self.as_torch()).item()

    def __repr__(self) -> str:
        return f"dtype('{self}')"


def torch_dtype(dtype: Any) -> torch.dtype:
    aliases = {"custom[tfloat32]": "float32", "tfloat32": "float32", "float8_e4m3": "float8_e4m3fn", "uint": "uint32"}
    aliases |= {"float4_e2m1fn": "float4_e2m1fn_x2", "int4": "int8", "uint4": "uint8"}  # two to a byte
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    name = str(dtype if isinstance(dtype, str) else DTypeName(dtype))
    return getattr(torch, aliases.get(name, name))


def is_packed(dtype: Any) -> bool:
    """Whether a tensor's last axis has two elements in each byte."""
    return isinstance(dtype, str) and str(dtype) in ("float4_e2m1fn", "int4", "uint4")


def kernel_dtype(dtype: Any) -> torch.dtype:
    """For a kernel that leaves the dtype open."""
    if is_packed(dtype) or torch_dtype(dtype) in (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu):
        raise TypeError(f"this kernel takes no {dtype}; translate a source that names it as a value of this dtype")
    return torch_dtype(dtype)


class dtypes:
    """The language's own dtypes. Each is one object, so `is` works on them."""

    bool = DTypeName("bool")
    int8 = DTypeName("int8")
    int16 = DTypeName("int16")
    int32 = DTypeName("int32")
    int64 = DTypeName("int64")
    uint8 = DTypeName("uint8")
    uint16 = DTypeName("uint16")
    uint32 = DTypeName("uint32")
    uint64 = DTypeName("uint64")
    float16 = DTypeName("float16")
    bfloat16 = DTypeName("bfloat16")
    float32 = DTypeName("float32")
    float64 = DTypeName("float64")
    float8_e4m3 = DTypeName("float8_e4m3")
    float8_e4m3fn = DTypeName("float8_e4m3fn")
    float8_e5m2 = DTypeName("float8_e5m2")
    float8_e8m0fnu = DTypeName("float8_e8m0fnu")
    float4_e2m1fn = DTypeName("float4_e2m1fn")
    int4 = DTypeName("int4")
    uint4 = DTypeName("uint4")
    tfloat32 = DTypeName("custom[tfloat32]")
    short = DTypeName("int16")
    int = DTypeName("int32")
    uint = DTypeName("uint32")
    long = DTypeName("int64")
    half = DTypeName("float16")
    float = DTypeName("float32")
    double = DTypeName("float64")


def lowest(dtype: Any) -> float:
    dtype = torch_dtype(dtype)
    if dtype == torch.bool:
        return False
    return float("-inf") if dtype.is_floating_point else torch.iinfo(dtype).min


def highest(dtype: Any) -> float:
    dtype = torch_dtype(dtype)
    if dtype == torch.bool:
        return True
    return float("inf") if dtype.is_floating_point else torch.iinfo(dtype).max


def limits(dtype: Any) -> Any:
    """TileLang gives bfloat16 those of float32."""
    dtype = torch.float32 if torch_dtype(dtype) == torch.bfloat16 else torch_dtype(dtype)
    return torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)


def max_value(dtype: Any) -> float:
    return limits(dtype).max


def min_value(dtype: Any) -> float:
    return limits(dtype).min


class GemmWarpPolicy(enum.IntEnum):
    Square = 0
    FullRow = 1
    FullCol = 2


class TensorSupplyType(enum.Enum):
    Integer = 1
    Uniform = 2
    Normal = 3
    Randn = 4
    Zero = 5
    One = 6
    Auto = 7
