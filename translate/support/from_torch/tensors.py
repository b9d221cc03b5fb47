"""Allocates and packs the tensors that the kernels take."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_torch.checks import folded_shape, is_in_interpreter, is_plain_tensor
from translate.support.from_torch.gaps import is_read_in_place
from translate.support.from_torch.tiles import Tiles, cdiv
from translate.support.shared.graphs import is_tracing
from translate.support.shared.timing import span


def window(tensor: torch.Tensor, shape: Sequence[int], strides: Sequence[int], start: int = 0) -> torch.Tensor:
    if not is_tracing():
        return tensor.as_strided(shape, strides, tensor.storage_offset() + start)
    # A graph has no guard on an input's storage offset, so it must not name one. Inductor takes it for zero.
    if tensor.storage_offset():
        tensor = tensor.clone()
    return tensor.as_strided([2, *shape], [start, *strides])[1] if start else tensor.as_strided(shape, strides)


def memory_of(tensor: torch.Tensor, gpu: "Gpu") -> torch.Tensor:
    """All that it spans, as one axis. `span_and_strides` says where its elements are in that."""
    if is_read_in_place(tensor):
        return tensor.as_strided([span(tensor)], [1])
    return gpu.packed(tensor).view(-1)


def float32_rest(number: float) -> float:
    """What float32 rounds off a number. Kernels take floats in 32 bits, so one in float64 is passed as two."""
    return number - ctypes.c_float(number).value


class Float8:
    """What this torch makes of a number too large for float8_e4m3fn: NaN in older releases, and 448 in newer ones."""

    overflow = torch.tensor(1e6, device="cpu").to(torch.float8_e4m3fn).item()


@functools.cache
def processor_count(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count


class Gpu:
    """Allocates, and moves tensors to and from the packed form that the kernels take."""

    def __init__(self, device: torch.device, copy_kernel: Callable[..., None] | None = None, rank: int = 1) -> None:
        self.device = device
        self.copy_kernel = copy_kernel
        self.rank = rank
        self.is_interpreted = getattr(device, "type", "") == "cpu" and is_in_interpreter()
        self.is_traced = is_tracing()
        self._stream = None

    @property
    def stream(self) -> Any:
        if self._stream is None and not (self.is_interpreted or self.is_traced):
            self._stream = torch.cuda.current_stream(self.device.index)
        return self._stream

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def resident(self, blocks: int, per_processor: int) -> int:
        """The grid of a kernel whose blocks take one tile after another."""
        processors = 3 if self.is_interpreted or Tiles.is_checked else processor_count(self.device)
        return torch.sym_min(blocks, per_processor * processors)

    def seed(self) -> torch.Tensor:
        if self.is_traced:  # a compiler knows that this op has to run each time
            return torch.randint(2**31 - 1, [2], dtype=torch.int32, device=self.device)
        return self.empty([2], torch.int32).random_()

    def gradient(self, gradient: torch.Tensor | None, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        """It is None if its result was not used. Autograd has checked its shape, dtype and device."""
        if gradient is None:
            return torch.zeros(shape, dtype=dtype, device=self.device)
        if not is_plain_tensor(type(gradient)) or gradient.layout != torch.strided:
            raise ValueError(f"the backward kernels take plain, dense gradients, and got a {type(gradient).__name__}")
        return self.folded(gradient, len(shape))

    def folded(self, tensor: torch.Tensor, rank: int) -> torch.Tensor:
        """Packed, and with its leading axes made one if it has another rank."""
        tensor = self.packed(tensor)
        return tensor if tensor.dim() == rank else tensor.view(folded_shape(tensor.shape, rank))

    def unfolded(self, tensor: torch.Tensor, leading: Sequence[int]) -> torch.Tensor:
        if tensor.dim() == len(leading) + 1:
            return tensor
        return tensor.view(*leading, tensor.shape[-1]).detach()  # autograd allows no write into a function's view

    def packed(self, tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.resolve_neg() if tensor.is_neg() else tensor
        if tensor.is_contiguous():
            return tensor
        return self.copy(tensor, self.empty(tensor.shape, tensor.dtype))

    def call(self, op: Callable[..., Any], /, *arguments: Any, **options: Any) -> list[Any]:
        """Runs one of torch's own ops. What autocast does to its inputs has been done."""
        with torch.autocast("cuda", enabled=False) if torch.is_autocast_enabled() else contextlib.nullcontext():
            results = op(*arguments, **options)
        return list(results) if isinstance(results, tuple | list) else [results]

    def writable(self, tensor: torch.Tensor) -> torch.Tensor:
        """For kernels to change. A graph could not follow their writes through windows on an input."""
        return tensor.clone(memory_format=torch.contiguous_format) if self.is_traced else self.packed(tensor)

    def unsaved(self, tensor: torch.Tensor) -> torch.Tensor:
        """For a backward pass to write over: the saved tensor itself, unless another pass may need it."""
        if self.is_traced:
            return tensor.clone()
        if torch._C._autograd._get_current_graph_task_keep_graph():
            return self.copy(tensor, self.empty(tensor.shape, tensor.dtype))
        return tensor

    def reshape(self, tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        if self.is_traced:  # a tracer would record the view that fails
            return tensor.reshape(shape)
        try:
            return tensor.view(shape)
        except (RuntimeError, ValueError):  # its strides allow no such view
            return self.packed(tensor).view(shape)

    def write_back(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        if self.is_traced:  # a compiler ends with such a copy anyway
            tensor.copy_(values)
        else:
            torch.autograd.graph.increment_version(tensor if values is tensor else self.copy(values, tensor))

    def copy(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        # The kernel has 32 bits and so many axes, and does not know of a view that negates its memory.
        if source.numel() >= 2**31 - 1024 or source.dim() > self.rank or target.is_neg():
            return target.copy_(source)
        leading = (None,) * (self.rank - source.dim())
        assert self.copy_kernel  # a file that has none takes only contiguous tensors
        self.copy_kernel(self.stream, (cdiv(source.numel(), 1024),), source[leading], target[leading], 1024)
        return target
