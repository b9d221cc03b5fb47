"""For kernels under Triton's own tuner, or under a library's decorators, which look for a `triton.JITFunction`."""

import contextlib
import hashlib
import inspect
from typing import Any

import triton

from translate.support.cutile.launching import PLANS  # each target has its own
from translate.support.from_triton.launching import KernelLauncher, does_not_build
from translate.support.shared.tuning import checksum, no_tuning


def is_timed_by_triton() -> bool:
    """Whether Triton's tuner made this launch in order to time it. Only its place in the stack shows that."""
    frame = inspect.currentframe()
    for _ in range(6):  # past any heuristics
        frame = frame.f_back if frame else None
        if frame and frame.f_code.co_name == "kernel_call":
            return frame.f_globals.get("__name__") == "triton.runtime.autotuner"
    return False


class JitKernel(triton.JITFunction):
    """A launcher with as much of a `triton.JITFunction` as wrappers read. Triton never compiles it."""

    def __init__(self, kernel: KernelLauncher) -> None:
        self.launcher = kernel
        self.had_trial = False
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
        """A tuner times its configurations with the kernel's first settings. Only its winner has them searched."""
        is_trial = is_timed_by_triton()
        if self.had_trial and not is_trial:
            PLANS.clear()  # or the kernel would keep those settings
        self.had_trial = is_trial
        try:
            with no_tuning() if is_trial else contextlib.nullcontext():
                return self.launcher.run(*arguments, grid=grid, warmup=warmup, **keywords)
        except Exception as error:
            if not does_not_build(error):
                raise
            raise triton.OutOfResources(1, 0, f"what {self.__name__} needs ({error})") from error  # a tuner skips it

    def __repr__(self) -> str:
        return f"JitKernel({self.module}:{self.__qualname__})"
