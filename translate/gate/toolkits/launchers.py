"""Keeps track of an emitted file's launchers, which are alike in every target."""

import gc
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import torch

from translate.gate.case import DTypeInput
from translate.gate.toolkits import OnLaunch
from translate.workers import fake_cuda


def launcher_class(module: ModuleType) -> Any:
    """It has another name in a file that uses its own."""
    classes = (each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__)
    return next(each for each in classes if hasattr(each, "replace_hints") and hasattr(each, "plan"))


class LauncherRunner:
    own_decorators = 2

    def __init__(self) -> None:
        self._launchers: dict[int, Any] = {}  # by the function that each was made of
        self._on_launch: OnLaunch | None = None
        self._real_call: Any = None
        gc.disable()  # a launcher that a factory dropped stays findable until `adopt`

    def functions(self, name: str) -> list[Any]:
        """The file's device functions of that name, in the order in which they were made."""
        raise NotImplementedError

    def function_in(self, launcher: Any) -> Any:
        raise NotImplementedError

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        kind = launcher_class(module)
        if self._real_call is None:
            self._real_call = kind.__call__

            def call(kernel: Any, stream: Any, grid: Any, *arguments: Any) -> None:
                if self._on_launch:
                    with fake_cuda.apart():
                        self._on_launch(kernel, stream, grid, arguments)
                else:
                    self._real_call(kernel, stream, grid, *arguments)

            kind.__call__ = call
        self._launchers |= {id(self.function_in(each)): each._pyfunc for each in gc.get_objects() if type(each) is kind}
        gc.enable()

    def instances(self, name: str) -> list[Any]:
        return [self._launchers[id(function)] for function in self.functions(name) if id(function) in self._launchers]

    def identify(self, kernel: Any) -> tuple[str, int] | None:
        self._launchers.setdefault(id(self.function_in(kernel)), kernel._pyfunc)
        return kernel.__name__, self.instances(kernel.__name__).index(kernel._pyfunc)

    def forget_values(self) -> None:
        for launcher in self._launchers.values():
            if captured := getattr(launcher, "captured", None):
                for cache in (captured.seen, captured.readers, captured.readings, launcher.plans):
                    cache.clear()

    def limited_compiler(self) -> AbstractContextManager[None]:
        """A translation has to compile for every case, however long that takes."""
        return nullcontext()

    def parameters(self, kernel: Any) -> list[str]:
        return list(kernel.names)

    def native(self, value: Any) -> Any:
        return getattr(torch, value.name) if isinstance(value, DTypeInput) else value

    def intercept(self, on_launch: OnLaunch | None) -> None:
        self._on_launch = on_launch
