"""Programs, and the factories that make them."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch

from translate.support.from_tilelang.builds import Builds, specialized, traceable
from translate.support.from_tilelang.profiler import Profiler
from translate.support.from_tilelang.samples import KernelParam, samples_for
from translate.support.from_tilelang.snapshots import Snapshot
from translate.support.from_tilelang.tensors import TensorSpec, empty_tensor
from translate.support.shared.foreign import as_tensor


class Program:
    """A function that launches kernels. It checks its tensors, and allocates and returns those at `out_idx`."""

    def __init__(self, body: Callable[..., None]) -> None:
        code = body.__code__
        is_postponed = bool(code.co_flags & 0x1000000)  # by `from __future__ import annotations`
        notes = inspect.get_annotations(body, locals=sys._getframe(1).f_locals, eval_str=is_postponed)
        self.body = Snapshot().function(body)
        self.specs: list[Any] = [notes.get(name) for name in code.co_varnames[: code.co_argcount]]
        self.return_outputs([])

    def return_outputs(self, positions: list[int]) -> None:
        self.outputs = positions
        self.call = traceable(self.run, is_factory=False)

    def __call__(self, *args: Any) -> Any:
        return self.call(*args)

    def run(self, *given: Any) -> Any:
        args = [arg if type(arg) is torch.Tensor else as_tensor(arg) for arg in given]
        for position in sorted(self.outputs):
            args.insert(position, None)
        tensors = [(spec, arg) for spec, arg in zip(self.specs, args, strict=True) if isinstance(spec, TensorSpec)]
        for spec, tensor in tensors:
            spec.measure(tensor)
        for spec, tensor in tensors:
            spec.check(tensor)
        beside = next((tensor for _, tensor in tensors if tensor is not None), None)
        for position in self.outputs:
            spec = self.specs[position]
            args[position] = empty_tensor(spec.shape, spec.dtype, beside=beside)
        self.body(*args)
        results = [args[position] for position in self.outputs]
        return results[0] if len(results) == 1 else results or None

    def parameters(self) -> list[KernelParam]:
        specs = [spec for position, spec in enumerate(self.specs) if position not in self.outputs]
        return [KernelParam(s.shape, s.dtype) if isinstance(s, TensorSpec) else KernelParam((), s) for s in specs]

    def sample_inputs(self, supply_type: Any = None) -> list[Any]:
        return samples_for(self.parameters(), supply_type)

    def get_profiler(self, tensor_supply_type: Any = None, *args: Any, **options: Any) -> Profiler:
        return Profiler(self, functools.partial(self.sample_inputs, tensor_supply_type))

    def get_kernel_source(self, *args: Any, **options: Any) -> str:
        return "".join(inspect.findsource(self.body.__code__)[0])


def compile_program(func: Program, out_idx: Any = None, **options: Any) -> Program:
    positions = [out_idx] if isinstance(out_idx, int) else out_idx or []
    compiled = copy.copy(func)
    compiled.return_outputs([position % len(func.specs) for position in positions])
    return compiled


def jit(factory: Any = None, out_idx: Any = None, **options: Any) -> Any:
    """Builds a factory's program once for each set of arguments, and has it return its outputs."""
    if factory is None:
        return functools.partial(jit, out_idx=out_idx)
    builds = Builds(factory)

    @functools.wraps(factory)
    def build(*args: Any, **kwargs: Any) -> Program:
        args = specialized(args)
        kwargs = {name: specialized(value) for name, value in kwargs.items()}
        key = tuple(builds.named(args, kwargs).items())
        return builds.get(key, lambda: compile_program(factory(*args, **kwargs), out_idx))

    make = traceable(build, is_factory=True)
    make.compile = make
    return make
