"""Has Triton's kernels report their launches and do nothing, so that host code runs without a compiler."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import triton

from translate.workers import fake_cuda

OnLaunch = Callable[[Any, Sequence[int], dict[str, Any]], None]  # the kernel, its grid, and all of its arguments


class Uncompiled:
    """What a launch returns. A wrapper may keep it, and launch it again."""

    n_regs, n_spills = 32, 0
    metadata = SimpleNamespace(shared=1024, num_warps=4)

    def __init__(self, kernel: Any, arguments: dict[str, Any], on_launch: OnLaunch) -> None:
        self._kernel, self._arguments, self._on_launch = kernel, arguments, on_launch

    def _init_handles(self) -> None:
        pass

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*values: Any, stream: Any = None) -> None:
            """It takes all of the kernel's arguments, or those that are not constants."""
            has_all = len(values) == len(self._arguments)
            names = [each.name for each in self._kernel.params if has_all or not each.is_constexpr]
            if not fake_cuda.is_timing():
                self._on_launch(self._kernel, grid, self._arguments | dict(zip(names, values, strict=True)))

        return launch


def watch(on_launch: OnLaunch) -> None:
    """It is told of each launch below the tuners and heuristics, but for those that a tuner times."""

    def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Uncompiled:
        bound = kernel.signature.bind(*args, **{name: kwargs[name] for name in kernel.arg_names if name in kwargs})
        bound.apply_defaults()
        result = Uncompiled(kernel, dict(bound.arguments), on_launch)
        if not warmup:
            result[grid(kwargs | bound.arguments) if callable(grid) else grid](*bound.arguments.values())
        return result

    triton.JITFunction.run = run
