"""For kernels under Triton's own tuner, or under a library's decorators, which look for a `triton.JITFunction`."""

import hashlib
import inspect
from typing import Any

import triton

from translate.support.from_triton.launching import KernelLauncher, does_not_build
from translate.support.shared.tuning import checksum


class JitKernel(triton.JITFunction):
    """A launcher with as much of a `triton.JITFunction` as wrappers read. Triton never compiles it."""

    def __init__(self, kernel: KernelLauncher) -> None:
        self.launcher = kernel
        self.fn = kernel.fn
        self.__name__ = kernel.fn.__name__
        self.__qualname__ = kernel.fn.__qualname__
        self.module = self.__module__ = kernel.fn.__module__
        self.arg_names = kernel.arg_names
        self.signature = kernel.signature
        self.params = [self.describe(*each) for each in enumerate(self.signature.parameters.values())]
        self.constexprs = [each.num for each in self.params if each.is_constexpr]

    def describe(self, position: int, parameter: inspect.Parameter) -> Any:
        if parameter.name in self.launcher.constants:
            parameter = parameter.replace(annotation="constexpr")
        return triton.runtime.jit.KernelParam(position, parameter, False, False)

    @property
    def cache_key(self) -> str:
        """Tuners keep their winners under it, apart from those of the source's kernel."""
        text = f"{self.module}.{self.__qualname__} {checksum(inspect.getmodule(self.fn) or self.fn)}"
        return hashlib.sha256(text.encode()).hexdigest()

    def run(self, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
        try:
            return self.launcher.run(*arguments, grid=grid, warmup=warmup, **keywords)
        except Exception as error:
            if not does_not_build(error):
                raise
            raise triton.OutOfResources(1, 0, f"what {self.__name__} needs ({error})") from error  # a tuner skips it

    def __repr__(self) -> str:
        return f"JitKernel({self.module}:{self.__qualname__})"
