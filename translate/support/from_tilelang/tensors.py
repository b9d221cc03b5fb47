"""Declares, checks and allocates tensors, and launches kernels on them."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch

from translate.support.from_tilelang.dtypes import is_packed, torch_dtype
from translate.support.from_tilelang.sizes import halved, plain_size
from translate.support.shared.graphs import is_tracing


def run_kernel(kernel: Callable[..., None], grid: Sequence[Any], *args: Any) -> None:
    device = next(arg.device for arg in args if isinstance(arg, torch.Tensor))
    stream = torch.cuda.current_stream(device) if device.type == "cuda" and not is_tracing() else None
    arguments = [plain_size(arg) if hasattr(arg, "in_this_call") else arg for arg in args]
    kernel(stream, tuple(map(plain_size, grid)), *arguments)


def require_that(holds: bool, condition: str) -> None:
    if not holds:
        raise ValueError(f"the translated kernel needs {condition}")


def unshared(tensor: torch.Tensor, *written: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy if the kernel writes to its memory."""
    if tensor is not None and is_tracing():  # a graph has no guard on addresses
        return tensor.clone()
    start, end = address_range(tensor)
    for other_start, other_end in map(address_range, written):
        if start < other_end and other_start < end:
            return tensor.clone()
    return tensor


def address_range(tensor: torch.Tensor | None) -> tuple[int, int]:
    """The addresses that a tensor's elements lie between."""
    if tensor is None or tensor.is_meta or is_tracing():
        return 0, 0
    start = tensor.data_ptr()
    return start, start + (tensor.nbytes if tensor.is_contiguous() else tensor.untyped_storage().nbytes())


def empty_tensor(*shape: Any, dtype: Any = "float32", beside: Any = None) -> torch.Tensor:
    sizes: Sequence[Any] = shape
    if len(sizes) == 2 and isinstance(sizes[1], str | torch.dtype):
        sizes, dtype = sizes[:1], sizes[1]
    if isinstance(sizes[0], list | tuple):
        sizes = sizes[0]
    device = "cuda" if beside is None else beside.device
    if is_packed(dtype):  # with deterministic algorithms on, torch.empty has no float4_e2m1fn_x2 on a GPU
        pairs = empty_tensor([*sizes[:-1], halved(sizes[-1])], dtype="uint8", beside=beside)
        return pairs.view(torch_dtype(dtype))
    return torch.empty(list(map(plain_size, sizes)), dtype=torch_dtype(dtype), device=device)


def bytes_of(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """A kernel takes 4-bit elements and float8_e8m0fnu as their bytes."""
    return tensor.view(torch.uint8) if tensor is not None and tensor.itemsize == 1 else tensor


def passable(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """No launch takes these dtypes, even where the kernel reads the tensor through another parameter."""
    is_narrow = tensor is not None and tensor.dtype in (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
    return bytes_of(tensor) if is_narrow else tensor


def reshaped(tensor: torch.Tensor, *shape: Any) -> torch.Tensor:
    return tensor.view(list(map(plain_size, shape)))


class TensorSpec:
    """The shape and dtype that a tensor must have."""

    def __init__(self, shape: Any, dtype: Any = "float32", strides: Sequence[Any] = ()) -> None:
        self.shape = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
        self.dtype = torch_dtype(dtype)
        self.strides = strides
        self.is_packed = is_packed(dtype)
        if self.is_packed:  # then these count bytes, of any dtype
            self.shape = (*self.shape[:-1], halved(self.shape[-1]))
            self.strides = [*map(halved, strides[:-1]), *strides[-1:]]

    def __class_getitem__(cls, key: tuple[Any, ...]) -> Self:
        return cls(*key)

    def measure(self, tensor: torch.Tensor | None) -> None:
        """Gives the dynamic sizes this tensor's values."""
        if tensor is None:
            return
        for declared, given in (self.shape, tensor.shape), (self.strides, tensor.stride()):
            for size, value in zip(declared, given, strict=False):
                if settle := getattr(size, "settle", None):
                    settle(value)

    def check(self, tensor: torch.Tensor | None) -> None:
        if tensor is None:
            return
        shape = tuple(map(plain_size, self.shape))
        has_dtype = tensor.itemsize == 1 if self.is_packed else tensor.dtype == self.dtype
        if not has_dtype or tensor.shape != shape:
            raise ValueError(f"expected {self.dtype}{list(shape)}, and got {tensor.dtype}{list(tensor.shape)}")


class StridedSpec(TensorSpec):
    def __init__(self, shape: Any, strides: Sequence[Any], dtype: Any = "float32") -> None:
        super().__init__(shape, dtype, strides)
