"""Stands in for TileLang's compiled kernels and for its tuner's search."""

import importlib
import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from tilelang.autotuner import tuner
from tilelang.carver.arch.driver import cuda_driver

from translate.gate.toolkits import Mode, Run
from translate.gate.toolkits.launches import Built, Launch, Toolkit, Toolkits
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import factories
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.gate.toolkits.tilelang.strict import StrictChecks
from translate.simulators.tilelang import Unfit

_jit: Any = importlib.import_module("tilelang.jit")  # the package's attribute of that name is the decorator


class TileLangToolkit(Toolkit):
    def __init__(self, toolkits: Toolkits) -> None:
        self._toolkits = toolkits
        self._strict = StrictChecks(toolkits.emitted, toolkits.arch) if toolkits.emitted else None
        factories.watch(self._call, searches=True)
        self._make, _jit.cached = _jit.cached, self._compile
        cuda_driver.get_cuda_device_properties = lambda device_id=0: torch.cuda.get_device_properties(device_id)
        tuner.AutoTuner.run = lambda search, *args, **kwargs: self._search(search)

    def _compile(self, **options: Any) -> factories.Kernel:
        """It fails where the real compiler does, so that host code can fall back on another form."""
        kernel: factories.Kernel = self._make(**options)
        if self._toolkits.builds:
            # C++ compilers reject some of TileLang's vectors, which a launcher can give up.
            if tilelang_compiler.fits(self._lowered(kernel), self._toolkits.arch):
                self._binary(kernel)
        elif self._strict and self._toolkits.infers_layouts:
            self._strict.infer_layouts(kernel)
        return kernel

    def _lowered(self, kernel: factories.Kernel) -> tilelang_compiler.Lowered:
        if "lowered" not in vars(kernel):
            file = kernel.code.co_filename if kernel.code else ""
            vars(kernel)["lowered"] = tilelang_compiler.lower(
                kernel.prim_func, self._toolkits.arch, kernel.pass_configs, file, must_fit=False
            )
        return vars(kernel)["lowered"]

    def _binary(self, kernel: factories.Kernel) -> bytes:
        if "binary" not in vars(kernel):
            vars(kernel)["binary"] = tilelang_compiler.build(self._lowered(kernel))
        return vars(kernel)["binary"]

    def _call(self, kernel: factories.Kernel, values: tuple[Any, ...]) -> Any:
        assert kernel.code
        toolkits, file, given = self._toolkits, kernel.code.co_filename, kernel.named(values)
        is_meta = any(getattr(each, "is_meta", False) for each in values)
        outputs = kernel.outputs(given, "meta" if is_meta else "cpu")
        if not self._strict:  # for which unfit arguments are a fault, that no host code may catch
            _check_arguments(kernel, {} if is_meta else toolkits.as_arrays(given), file)
        if toolkits.builds:  # only a launch shows whether shared memory fits
            tilelang_compiler.require_fit(self._lowered(kernel), toolkits.arch)

        def simulate(mode: Mode) -> Run:
            arrays = toolkits.as_arrays(given | outputs)
            if self._strict:
                return self._strict.simulate(kernel, arrays, mode, toolkits.given)
            return tilelang_simulator.simulate(kernel.prim_func, arrays, replace(mode, checks_barriers=False), file)

        def build() -> Built:
            lowered = self._lowered(kernel)
            return Built(self._binary(kernel), lambda: lowered.stages, lowered.shared)

        toolkits.launched(
            Launch(
                language="tilelang",
                name=kernel.code.co_name,
                file=file,
                line=kernel.code.co_firstlineno,
                arguments=given | outputs,
                settings={},
                ops=lambda: re.findall(r"\bT\.(?:\w+\.)*(\w+)\(", kernel.prim_func.script()),
                simulate=simulate,
                build=build,
                stream=torch.cuda.current_stream().cuda_stream,
                factory=kernel.code.co_qualname.partition(".")[0],
            )
        )
        return factories.returned(outputs)

    def _search(self, search: Any) -> Any:
        positional, keywords = search._kernel_parameters or ((), ())
        configs = search.configs(*positional, **dict(keywords)) if callable(search.configs) else search.configs
        given = {*list(search._function_parameters or ())[: len(positional)], *dict(keywords)}
        # TileLang skips the search if the call gives a setting itself.
        config = None if given & configs[0].keys() else configs[self._toolkits.search(len(configs))]
        make, _ = search._ensure_jit_functions()
        kernel = make(**{name: value for name, value in (config or {}).items() if name != "pass_configs"})
        return SimpleNamespace(kernel=kernel, config=config, func=kernel.prim_func, latency=1.0, ref_latency=1.0)


TOOLKIT = TileLangToolkit


def _check_arguments(kernel: factories.Kernel, arrays: dict[str, Any], file: str) -> None:
    """As a real call does before it launches."""
    try:
        tilelang_simulator.program_of(kernel.prim_func, file).sizes(arrays)
    except Unfit as error:
        raise ValueError(error.message) from None
