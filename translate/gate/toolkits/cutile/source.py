"""Runs the kernels of a cuTile source, with arguments that the gate makes up: for real, or in the simulator."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cuda.tile as ct
from cuda.tile._passes import ast2hir

from translate.gate.case import DTypeInput
from translate.gate.toolkits import OnLaunch, stages
from translate.gate.toolkits.cutile.compiler import CuTileCompiler, answer_queries, native

_COMPILER_SECONDS = 20  # for one generated case on a GPU
_SECONDS_AFTER_A_STALL = 4


class KernelRunner(CuTileCompiler):
    own_decorators = 1
    emulates_dtypes = True

    def __init__(self, file: str, arch: str, on_gpu: bool) -> None:
        super().__init__(file, arch)
        self._kernels: dict[Any, Any] = {}  # the first kernel that was made of each function
        self._on_launch: OnLaunch | None = None
        self._real_launch = ct.launch
        self._compiler_seconds = _COMPILER_SECONDS
        make = ct.kernel.__init__

        def remember(kernel: Any, *args: Any, **kwargs: Any) -> None:
            make(kernel, *args, **kwargs)
            if kernel._pyfunc.__code__.co_filename == file:
                self._kernels.setdefault(kernel._pyfunc, kernel)

        def launch(stream: Any, grid: Any, kernel: Any, arguments: Any, /, **options: Any) -> None:
            if self._on_launch:
                self._on_launch(kernel, stream, grid, arguments)
            elif on_gpu:
                self._real_launch(stream, grid, kernel, arguments, **options)

        ct.kernel.__init__, ct.launch = remember, launch
        if not on_gpu:
            ct.tune.exhaustive_search = _first_configuration
            answer_queries()

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        # The file's package may have imported the file too, under its own name.
        self._kernels = {f: kernel for f, kernel in self._kernels.items() if f.__module__ == module.__name__}
        for name in names:  # a plain function, which host code makes a kernel of later
            if isinstance(function := getattr(module, name, None), FunctionType) and not self.instances(name):
                ct.kernel(function)

    def instances(self, name: str) -> list[Any]:
        return [kernel for function, kernel in self._kernels.items() if function.__name__ == name]

    def identify(self, kernel: Any) -> tuple[str, int] | None:
        first = self._kernels.get(kernel._pyfunc)
        return first and (kernel._pyfunc.__name__, self.instances(kernel._pyfunc.__name__).index(first))

    def forget_values(self) -> None:
        ast2hir.get_function_hir.cache_clear()
        self._programs.clear()
        self._kernels = {function: kernel.replace_hints() for function, kernel in list(self._kernels.items())}

    def intercept(self, on_launch: OnLaunch | None) -> None:
        self._on_launch = on_launch

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        cubin = super().build(kernel, arguments)
        return stages.keep(kernel._pyfunc.__name__, lambda: self.stages(kernel, arguments), cubin)

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        self._real_launch(stream, tuple(grid), kernel, tuple(map(native, arguments)))

    @contextlib.contextmanager
    def limited_compiler(self) -> Iterator[None]:
        """cuTile can take minutes on tiles that the gate made up. Its simulator then stands in for it."""
        began = time.monotonic()
        try:
            with ct.compiler_timeout(self._compiler_seconds):
                yield
        finally:
            if time.monotonic() - began > self._compiler_seconds:  # other cases are likely to stall too
                self._compiler_seconds = _SECONDS_AFTER_A_STALL

    def portable(self, value: Any) -> Any:
        return DTypeInput(value.name.rstrip("_")) if isinstance(value, ct.DType) else value

    def native(self, value: Any) -> Any:
        return native(value)

    def owns(self, kernel: Any) -> bool:
        return isinstance(kernel, ct.kernel)

    def function_of(self, kernel: Any) -> Any:
        return kernel._pyfunc

    def trivial_kernel(self) -> Any:
        return ct.kernel(_store_one)


def _store_one(out):  # type: ignore[no-untyped-def]
    ct.store(out, (0,), ct.ones((1,), out.dtype))


def _first_configuration(search_space: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands in for a search where nothing can be timed."""
    found = [
        SimpleNamespace(config=config, mean_us=1000.0, num_samples=1, error_margin_us=0.0) for config in search_space
    ]
    return SimpleNamespace(best=found[0], successes=found, failures=[])
