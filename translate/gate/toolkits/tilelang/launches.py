"""Stands in for TileLang's compiled kernels and for its tuner's search."""

import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from tilelang.autotuner import tuner
from tilelang.carver.arch.driver import cuda_driver

from translate.gate import tensors
from translate.gate.case import map_arrays
from translate.gate.toolkits import Mode, Run
from translate.gate.toolkits.launches import Built, Launch, Toolkits
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import factories
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.simulators.tilelang import Unfit


def _as_arrays(arguments: dict[str, Any]) -> dict[str, Any]:
    with torch._C.DisableTorchFunction():
        return map_arrays(arguments, torch.Tensor, lambda _, tensor: tensors.as_array(tensor))


def install(toolkits: Toolkits) -> None:
    def lower(kernel: factories.Kernel) -> tilelang_compiler.Lowered:
        if "lowered" not in vars(kernel):
            file = kernel.code.co_filename if kernel.code else ""
            vars(kernel)["lowered"] = tilelang_compiler.lower(
                kernel.prim_func, toolkits.arch, kernel.pass_configs, file
            )
        return vars(kernel)["lowered"]

    def called(kernel: factories.Kernel, values: tuple[Any, ...]) -> Any:
        assert kernel.code
        file, given = kernel.code.co_filename, kernel.named(values)
        is_meta = any(getattr(each, "is_meta", False) for each in values)
        outputs = kernel.outputs(given, "meta" if is_meta else "cpu")
        try:  # a real call checks its arguments before it launches
            arrays = {} if is_meta else _as_arrays(given)
            tilelang_simulator.program_of(kernel.prim_func, file).sizes(arrays)
        except Unfit as error:
            raise ValueError(error.message) from None
        if toolkits.builds:
            lower(kernel)  # here, where a launcher can fall back on another form

        def simulate(mode: Mode) -> Run:
            arrays = _as_arrays(given | outputs)
            return tilelang_simulator.simulate(kernel.prim_func, arrays, replace(mode, checks_barriers=False), file)

        def build() -> Built:
            lowered = lower(kernel)
            return Built(tilelang_compiler.build(lowered), lowered.stages, lowered.shared)

        def ops() -> list[str]:
            return re.findall(r"\bT\.(?:\w+\.)*(\w+)\(", kernel.prim_func.script())

        outermost = kernel.code.co_qualname.partition(".")[0]
        place = kernel.code.co_name, file, kernel.code.co_firstlineno
        stream = torch.cuda.current_stream().cuda_stream
        toolkits.launched(Launch("tilelang", *place, given | outputs, {}, ops, simulate, build, stream, outermost))
        return factories.returned(outputs)

    def searched(search: Any, *args: Any, **kwargs: Any) -> Any:
        positional, keywords = search._kernel_parameters or ((), ())
        configs = search.configs(*positional, **dict(keywords)) if callable(search.configs) else search.configs
        given = {*list(search._function_parameters or ())[: len(positional)], *dict(keywords)}
        # TileLang skips the search if the call gives a setting itself.
        config = None if given & configs[0].keys() else configs[toolkits.search(len(configs))]
        make, _ = search._ensure_jit_functions()
        kernel = make(**{name: value for name, value in (config or {}).items() if name != "pass_configs"})
        return SimpleNamespace(kernel=kernel, config=config, func=kernel.prim_func, latency=1.0, ref_latency=1.0)

    factories.watch(called, searches=True)
    cuda_driver.get_cuda_device_properties = lambda device_id=0: torch.cuda.get_device_properties(device_id)
    tuner.AutoTuner.run = searched
