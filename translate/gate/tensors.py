"""Moves between cases, NumPy views and torch tensors."""

import ctypes
import mmap
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from translate.core.failure import Failure
from translate.gate.case import (
    GUARD_BYTES,
    Array,
    ArrayInput,
    Case,
    DTypeInput,
    changed_values,
    map_arrays,
    named_arrays,
    numpy_dtype,
)
from translate.gate.observation import Observation
from translate.simulators.machine import Grid
from translate.simulators.memory import span

_SENTINEL = 0xA5


def as_grid(grid: Sequence[int]) -> Grid:
    x, y, z = (*map(int, grid), 1, 1)[:3]
    return x, y, z


def dtype_name(tensor: torch.Tensor) -> str:
    """Pairs of 4-bit floats count as bytes, since NumPy has no such dtype and torch computes nothing with it."""
    return "uint8" if tensor.dtype == torch.float4_e2m1fn_x2 else str(tensor.dtype).removeprefix("torch.")


def as_tensor(array: Array) -> torch.Tensor:
    """A tensor on the same memory. The array has to outlive it."""
    dtype, strides = getattr(torch, array.dtype.name), [stride // array.itemsize for stride in array.strides]
    if not array.size:
        return torch.empty_strided(array.shape, strides, dtype=dtype)
    memory = (ctypes.c_uint8 * span(array)).from_address(array.ctypes.data)
    return torch.frombuffer(memory, dtype=dtype).as_strided(array.shape, strides)


def in_storage(array: Array) -> torch.Tensor:
    """Like `as_tensor`, with the memory around a case's array as its storage, which a launcher may look into."""
    if not (array.size and isinstance(array.base, mmap.mmap)):
        return as_tensor(array)
    memory = np.frombuffer(array.base, np.uint8)
    start = array.ctypes.data - memory.ctypes.data
    if start % array.itemsize:
        return as_tensor(array)
    whole = as_tensor(memory[: memory.size // array.itemsize * array.itemsize].view(array.dtype))
    return whole.as_strided(array.shape, [step // array.itemsize for step in array.strides], start // array.itemsize)


def as_array(tensor: torch.Tensor) -> Array:
    """An array on the same memory as a CPU tensor, which has to outlive it."""
    dtype = numpy_dtype(dtype_name(tensor))
    if not tensor.numel():
        return np.zeros(tuple(tensor.shape), dtype)
    memory = memoryview((ctypes.c_uint8 * _span(tensor)).from_address(tensor.data_ptr()))
    return np.ndarray(
        tuple(tensor.shape), dtype, memory, 0, tuple(stride * dtype.itemsize for stride in tensor.stride())
    )


def from_any_library(value: Any) -> Any:
    """An argument of a launch, with a tensor on the same memory in place of each array that is not torch's."""
    if type(value) in (list, tuple):
        return type(value)(map(from_any_library, value))
    if isinstance(value, torch.Tensor | type):
        return value
    if hasattr(value, "__dlpack__"):
        return torch.from_dlpack(value)
    if not hasattr(value, "__cuda_array_interface__"):
        return value.item() if isinstance(value, np.generic) else value
    interface = value.__cuda_array_interface__
    size = int(interface["typestr"][2:])
    name = "bfloat16" if interface["typestr"][1] == "V" else np.dtype(interface["typestr"]).name
    interface = interface | {"typestr": np.dtype(f"i{size}").str, "data": (interface["data"][0], False)}
    if torch.cuda.is_initialized():
        integers = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface, owner=value))
    else:  # the GPU is simulated, so the address is the CPU's
        integers = as_tensor(np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3})))
    return integers.view(getattr(torch, name))


def as_arrays(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with `as_array` of each tensor."""
    return map_arrays(arguments, torch.Tensor, lambda _, tensor: as_array(tensor))


def as_tensors(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with `as_tensor` of each array."""
    return map_arrays(arguments, np.ndarray, lambda _, array: as_tensor(array))


def copy_of(tensor: torch.Tensor) -> Array:
    on_host = tensor.detach().cpu()
    return np.array(as_array(on_host), order="C")


def _span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.itemsize


def snapshot(kernel: str, instance: int, grid: Grid, arguments: dict[str, Any]) -> Case:
    """A real launch, as a case. Tensors that overlap go on doing so."""
    bases: dict[str, int] = {}
    end = base = 0
    for name, tensor in sorted(named_arrays(arguments, torch.Tensor), key=lambda item: item[1].data_ptr()):
        if tensor.data_ptr() >= end:  # it overlaps none of the earlier ones
            base = tensor.data_ptr() // 64 * 64
        bases[name] = base
        end = max(end, tensor.data_ptr() + _span(tensor))

    def record(name: str, tensor: torch.Tensor) -> ArrayInput:
        storage = list(bases).index(name) if tensor.numel() == 0 else bases[name]
        offset = tensor.data_ptr() - bases[name]
        return ArrayInput(dtype_name(tensor), tuple(tensor.shape), tensor.stride(), copy_of(tensor), offset, storage)

    recorded = map_arrays(arguments, torch.Tensor, record)
    recorded = map_arrays(recorded, torch.dtype, lambda _, dtype: DTypeInput(str(dtype).removeprefix("torch.")))
    return Case(kernel, instance, grid, recorded, is_example=True)


class OnDevice:
    """A case on the GPU. Every byte around and between the arrays' elements holds a sentinel."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._buffers: dict[Any, torch.Tensor] = {}
        self.arguments = map_arrays(case.arguments, ArrayInput, self._place)
        self.tensors: dict[str, torch.Tensor] = dict(named_arrays(self.arguments, torch.Tensor))

    def _place(self, name: str, array: ArrayInput) -> torch.Tensor:
        key = name if array.storage is None else array.storage
        if key not in self._buffers:
            size = -(-self._case.end_of(array) // 8) * 8 + 2 * GUARD_BYTES
            self._buffers[key] = torch.full((size,), _SENTINEL, dtype=torch.uint8, device="cuda")
        typed = self._buffers[key].view(getattr(torch, array.dtype))
        tensor = typed.as_strided(array.shape, array.strides, (GUARD_BYTES + array.offset) // typed.itemsize)
        # An axis of stride 0 holds one element, and torch refuses to write it many times.
        distinct = tuple(slice(None) if stride else slice(1) for stride in array.strides)
        if array.values is None:
            tensor.copy_(torch.randn(array.shape, device="cuda"))
        else:
            values = np.array(array.values[distinct], order="C")
            tensor[distinct].copy_(as_tensor(values))
        return tensor

    def observation(self) -> Observation:
        """It overwrites the arrays, so ask last."""
        values = changed_values(self._case, {name: copy_of(tensor) for name, tensor in self.tensors.items()})
        if strays := self._strays():
            raise Failure("fault", f"it writes outside `{strays[0]}`")
        return Observation(values)

    def _strays(self) -> list[str]:
        """The arrays beside which something was written."""
        for tensor in self.tensors.values():
            bits = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
            bits.fill_(int.from_bytes(bytes([_SENTINEL]) * tensor.itemsize, signed=True))
        damaged = {key for key, buffer in self._buffers.items() if bool((buffer != _SENTINEL).any())}
        return [name for name, array in self._case.arrays().items() if damaged & {name, array.storage}]
