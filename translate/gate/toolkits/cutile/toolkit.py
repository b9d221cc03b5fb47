"""Stands in for `ct.launch` and `exhaustive_search`."""

import dataclasses
from functools import cache
from types import SimpleNamespace
from typing import Any

import cuda.tile as ct
import torch

from translate.core.failure import Failure
from translate.gate import tensors
from translate.gate.toolkits import DEFAULT_ARCH, Mode, Run, runs_on
from translate.gate.toolkits.cutile.compiler import CuTileCompiler, answer_queries, rejection
from translate.gate.toolkits.launches import Built, Launch, Toolkit, Toolkits


class CuTileToolkit(Toolkit):
    def __init__(self, toolkits: Toolkits) -> None:
        self._toolkits, self._rehint = toolkits, ct.kernel.replace_hints
        arch = toolkits.arch if runs_on("cutile", toolkits.arch) else DEFAULT_ARCH
        self._compiler_for = cache(lambda file: CuTileCompiler(file, arch))

        def counted(kernel: Any, **hints: Any) -> Any:
            toolkits.rehints += 1
            return self._rehint(kernel, **hints)

        ct.launch, ct.tune.exhaustive_search, ct.kernel.replace_hints = self._launch, self._search, counted
        answer_queries()

    @staticmethod
    def rejection(error: BaseException, file: str) -> Failure | None:
        return rejection(error, file) if isinstance(error, ct.TileError) else None

    def _launch(self, stream: Any, grid: Any, kernel: Any, values: Any, /, **options: Any) -> None:
        code, blocks = kernel._pyfunc.__code__, tensors.as_grid(grid)
        compiler = self._compiler_for(code.co_filename)
        named = dict(zip(compiler.parameters(kernel), values, strict=True))

        def arrays() -> dict[str, Any]:
            return self._toolkits.as_arrays(named)

        def simulate(mode: Mode) -> Run:
            mode = dataclasses.replace(mode, checks_barriers=False)  # cuTile orders a block's accesses itself
            passed, given = arrays(), self._toolkits.given
            has_views = any(passed.get(name) is not array for name, array in given.items())
            return compiler.simulate(kernel, blocks, passed, mode, given if has_views else None)

        def build() -> Built:
            given = arrays()
            return Built(compiler.build(kernel, given), lambda: compiler.stages(kernel, given))

        hints = {name: each for name, each in dataclasses.asdict(kernel._compiler_options).items() if type(each) is int}
        self._toolkits.launched(
            Launch(
                language="cutile",
                name=code.co_name,
                file=code.co_filename,
                line=code.co_firstlineno,
                arguments=named,
                settings=hints,
                ops=lambda: [op.name for op in compiler.program(kernel, arrays()).entry.walk()],
                simulate=simulate,
                build=build,
                stream=getattr(stream, "cuda_stream", stream) or 0,
                grid=blocks,
            )
        )

    def _search(
        self, space: Any, stream: Any, grid_fn: Any, kernel: Any, args_fn: Any, hints_fn: Any = None, **options: Any
    ) -> Any:
        """Configurations run from the picked one on, until one works."""
        space = list(space)
        first = self._toolkits.search(len(space))
        failures = []
        for config in space[first:] + space[:first]:
            base = kernel if isinstance(kernel, ct.kernel) else kernel(config)
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            values = args_fn(config)
            hints = hints_fn(config) if hints_fn else {}
            hinted = self._rehint(base, **hints)
            start.record()
            try:
                self._launch(stream, grid_fn(config), hinted, values)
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


TOOLKIT = CuTileToolkit
