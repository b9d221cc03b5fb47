"""Runs the kernels of a Triton source, below their tuners and heuristics: for real, or in the simulator."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from translate.core.failure import Failure, Reportable, describe, lack_of_memory
from translate.gate.case import DescriptorInput, DTypeInput, map_arrays, named_arrays
from translate.gate.toolkits import Mode, OnLaunch, Outline, Run, execute, stages
from translate.gate.toolkits.launches import Toolkits
from translate.gate.toolkits.triton.compiler import Compiled, FrontEnd, parsed_functions
from translate.gate.toolkits.triton.toolkit import TritonToolkit, flatten
from translate.simulators.machine import Grid
from translate.simulators.memory import Memory
from translate.simulators.triton_source import SourceProgram, edges_met
from translate.workers import fake_cuda

_SPELLINGS = {  # where Triton's name for a dtype is not torch's
    "bool": "int1",
    "float8_e4m3fn": "float8e4nv",
    "float8_e5m2": "float8e5",
    "float8_e4m3fnuz": "float8e4b8",
    "float8_e5m2fnuz": "float8e5b16",
}
_ALIGNMENT = 128


@dataclass(frozen=True)
class Pointer:
    """All that Triton asks of a tensor."""

    dtype: torch.dtype
    address: int

    @classmethod
    def to(cls, dtype: str, address: int) -> "Pointer":
        return cls(getattr(torch, dtype), address)

    def data_ptr(self) -> int:
        return self.address


class KernelRunner:
    own_decorators = 1

    def __init__(self, file: str, arch: str, on_gpu: bool) -> None:
        self._file, self._on_gpu = file, on_gpu
        self._kernels: list[Any] = []
        self._on_launch: OnLaunch | None = None
        self._options: dict[Any, dict[str, Any]] = {}  # such as `num_warps`, of each kernel's latest real launch
        self._toolkits = None if on_gpu else TritonToolkit.installed or Toolkits(arch, source=file)
        if self._toolkits and not TritonToolkit.installed:
            self._toolkits.install_only("triton")
        make, self._real_run = triton.JITFunction.__init__, triton.JITFunction.run

        def remember(kernel: Any, *args: Any, **kwargs: Any) -> None:
            make(kernel, *args, **kwargs)
            if kernel.fn.__code__.co_filename == file:
                self._kernels.append(kernel)

        def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            if warmup or not self._on_launch:
                return self._real_run(kernel, *args, grid=grid, warmup=warmup, **kwargs)
            return self._intercepted(kernel, grid, args, kwargs)

        triton.JITFunction.__init__, triton.JITFunction.run = remember, run

    def _intercepted(self, kernel: Any, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        assert self._on_launch
        compiled = self._real_run(kernel, *args, grid=grid, warmup=True, **kwargs)
        self._options[kernel] = {name: value for name, value in kwargs.items() if name not in kernel.arg_names}
        bound = kernel.signature.bind(*args, **{name: kwargs[name] for name in kernel.arg_names if name in kwargs})
        bound.apply_defaults()
        blocks = tuple(map(int, grid(bound.arguments) if callable(grid) else grid))
        if 0 not in blocks and (self._on_gpu or not fake_cuda.is_timing()):
            self._on_launch(kernel, torch.cuda.current_stream(), blocks, list(bound.arguments.values()))
        return compiled

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        # The file's package may have imported the file too, under its own name.
        self._kernels = [kernel for kernel in self._kernels if kernel.fn.__module__ == module.__name__]

    def instances(self, name: str) -> list[Any]:
        return [kernel for kernel in self._kernels if kernel.fn.__name__ == name]

    def identify(self, kernel: Any) -> tuple[str, int] | None:
        name = kernel.fn.__name__
        return (name, self.instances(name).index(kernel)) if kernel in self._kernels else None

    def forget_values(self) -> None:
        for kernel in {*self._kernels, *parsed_functions()}:
            kernel.device_caches.clear()
            kernel.hash, kernel.used_global_vals = None, {}

    def intercept(self, on_launch: OnLaunch | None) -> None:
        self._on_launch = on_launch

    def parameters(self, kernel: Any) -> list[str]:
        return list(inspect.signature(kernel.fn).parameters)

    def native(self, value: Any) -> Any:
        if isinstance(value, DescriptorInput):
            fields = map(list, (value.shape, value.strides, value.block_shape))
            return TensorDescriptor(value.base, *fields, value.padding)
        if type(value) is tuple:
            return tuple(map(self.native, value))
        return getattr(tl, _SPELLINGS.get(value.name, value.name)) if isinstance(value, DTypeInput) else value

    def portable(self, value: Any) -> Any:
        if isinstance(value, tl.constexpr):
            return self.portable(value.value)
        if isinstance(value, TensorDescriptor):
            shape, strides, block = (tuple(map(int, each)) for each in (value.shape, value.strides, value.block_shape))
            return DescriptorInput(value.base, shape, strides, block, value.padding)
        if isinstance(value, tl.dtype):
            name = value.codegen_name()
            return DTypeInput(next((ours for ours, theirs in _SPELLINGS.items() if theirs == name), name))
        return tuple(map(self.portable, value)) if type(value) in (tuple, torch.Size) else value

    def owns(self, kernel: Any) -> bool:
        return isinstance(kernel, triton.JITFunction)

    def function_of(self, kernel: Any) -> Any:
        return kernel.fn

    def trivial_kernel(self) -> Any:
        return triton.jit(_store_one)

    @contextlib.contextmanager
    def limited_compiler(self) -> Iterator[None]:
        yield

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        triton.set_allocator(_scratch)
        options = self._options.get(kernel, {})
        self._real_run(kernel, *map(self.native, arguments), grid=tuple(grid), warmup=False, **options)

    def _compiled(self, kernel: Any, arguments: dict[str, Any]) -> tuple[Compiled, list[Any]]:
        """With the arguments as Triton takes them. Its front end raises many kinds of error."""
        try:
            values = list(map(self.native, arguments.values()))
            return self._real_run(kernel, *values, grid=(1,), warmup=True), values
        except (Failure, Reportable):
            raise
        except Exception as error:
            if lack_of_memory(error):
                raise
            raise TritonToolkit.rejection(error, self._file) or Failure("rejected", describe(error)[:600]) from None

    def bound(self, kernel: Any, arguments: dict[str, Any]) -> tuple[FrontEnd, dict[str, Any]]:
        """The kernel for arguments that have a `Pointer` for each array, and the values of its parameters."""
        compiled, values = self._compiled(kernel, arguments)
        assert compiled.front_end
        return compiled.front_end, compiled.front_end.program.bind(list(flatten(compiled.signature, values)))

    def program(self, kernel: Any, arguments: dict[str, Any]) -> SourceProgram:
        program = self.bound(kernel, _as_pointers(arguments))[0].program
        assert isinstance(program, SourceProgram)
        return program

    def outline(self, kernel: Any, arguments: dict[str, Any]) -> Outline:
        program = self.program(kernel, arguments)
        return Outline(program.grid_axes, program.is_persistent, program.largest_tile)

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        arguments = {name: self.portable(value) for name, value in arguments.items()}
        memory = Memory(dict(named_arrays(arguments, np.ndarray)), virtual=True)
        for region in memory.regions:
            region.address += region.start % _ALIGNMENT

        def pointer(name: str, array: Any) -> Pointer:
            return Pointer.to(array.dtype.name, memory.address_of(name))

        front_end, bound = self.bound(kernel, map_arrays(arguments, np.ndarray, pointer))
        run = execute(front_end.program, memory, grid, bound, mode)
        run.goals |= front_end.goals
        run.trace.reached |= front_end.reached | edges_met(run.trace)
        return run

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        assert self._toolkits
        self._toolkits.builds = True
        try:
            compiled, _ = self._compiled(kernel, _as_pointers(arguments))
        finally:
            self._toolkits.builds = False
        return stages.keep(kernel.fn.__name__, lambda: compiled.stages, compiled.cubin)


def _as_pointers(arguments: dict[str, Any]) -> dict[str, Any]:
    return map_arrays(arguments, np.ndarray, lambda _, array: Pointer.to(array.dtype.name, array.ctypes.data))


def _scratch(size: int, alignment: int, stream: int | None) -> torch.Tensor:
    """For the descriptors that a kernel makes."""
    return torch.empty(size, dtype=torch.int8, device="cuda")


def _store_one(out):  # type: ignore[no-untyped-def]
    tl.store(out, 1)
