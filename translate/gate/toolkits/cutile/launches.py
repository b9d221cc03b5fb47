"""Stands in for `ct.launch` and `exhaustive_search`."""

import dataclasses
from functools import cache
from types import SimpleNamespace
from typing import Any

import cuda.tile as ct
import torch

from translate.core.failure import Failure
from translate.gate import tensors
from translate.gate.case import map_arrays
from translate.gate.toolkits import DEFAULT_ARCH, Mode, Run, is_amd
from translate.gate.toolkits.cutile.compiler import CuTileCompiler
from translate.gate.toolkits.launches import Built, Launch, Toolkits


def install(toolkits: Toolkits) -> None:
    @cache
    def compiler_for(file: str) -> CuTileCompiler:
        return CuTileCompiler(file, DEFAULT_ARCH if is_amd(toolkits.arch) else toolkits.arch)

    def launch(stream: Any, grid: Any, kernel: Any, values: Any, /, **options: Any) -> None:
        code = kernel._pyfunc.__code__
        compiler = compiler_for(code.co_filename)
        named = dict(zip(compiler.parameters(kernel), values, strict=True))

        def arrays() -> dict[str, Any]:
            return map_arrays(named, torch.Tensor, lambda _, tensor: tensors.as_array(tensor))

        def simulate(mode: Mode) -> Run:
            mode = dataclasses.replace(mode, checks_barriers=False)
            return compiler.simulate(kernel, tensors.as_grid(grid), arrays(), mode)

        hints = {name: each for name, each in dataclasses.asdict(kernel._compiler_options).items() if type(each) is int}
        toolkits.launched(
            Launch(
                language="cutile",
                name=code.co_name,
                file=code.co_filename,
                line=code.co_firstlineno,
                arguments=named,
                settings=hints,
                ops=lambda: [op.name for op in compiler.program(kernel, arrays()).entry.walk()],
                simulate=simulate,
                build=lambda: Built(compiler.build(kernel, arrays()), compiler.stages(kernel, arrays())),
                stream=getattr(stream, "cuda_stream", stream) or 0,
            )
        )

    def search(space: Any, stream: Any, grid_fn: Any, kernel: Any, args_fn: Any, hints_fn: Any = None, **_: Any) -> Any:
        """Configurations run from the picked one on, until one works."""
        space = list(space)
        first = toolkits.search(len(space))
        failures = []
        for config in space[first:] + space[:first]:
            base = kernel if isinstance(kernel, ct.kernel) else kernel(config)
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            values = args_fn(config)
            hints = hints_fn(config) if hints_fn else {}
            hinted = rehint(base, **hints)
            start.record()
            try:
                launch(stream, grid_fn(config), hinted, values)
            except Failure as failure:
                if failure.kind != "rejected":
                    raise
                failures.append((config, ValueError, failure.message))
                continue
            finally:
                end.record()
            best = SimpleNamespace(config=config, mean_us=1000.0, num_samples=1, error_margin_us=0.0)
            return SimpleNamespace(best=best, successes=[best], failures=failures)
        raise ValueError(f"No valid config found in search space: {failures[0][2]}")

    def counted(kernel: Any, **hints: Any) -> Any:
        toolkits.rehints += 1
        return rehint(kernel, **hints)

    rehint = ct.kernel.replace_hints
    ct.launch = launch
    ct.tune.exhaustive_search = search
    ct.kernel.replace_hints = counted
