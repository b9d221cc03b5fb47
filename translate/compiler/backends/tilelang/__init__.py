"""The TileLang back end."""

import re
from collections.abc import Mapping, Sequence

from translate.compiler.backends.file import FileBackend
from translate.compiler.backends.tilelang.expressions import TileLangExpressions
from translate.compiler.backends.tilelang.functions import TileLangFunctions
from translate.compiler.ir import buffers, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Links, Module

_POSTPONED = re.compile(r"^from\s+__future__\s+import\s[\s\w,(]*\bannotations\b", re.MULTILINE)


class Backend(FileBackend):
    expression_printer = TileLangExpressions
    function_printer = TileLangFunctions

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        super().__init__(module, program, links)
        assert isinstance(self._printer, TileLangFunctions)
        self._goes_by_arguments = module.language == "cutile"  # which takes a float where a parameter says `int`
        self._printer.postpones_annotations = bool(_POSTPONED.search(module.text))

    def function(self, function: ir.Function, indent: str, hints: Sequence[str]) -> list[str]:
        given = [p.name for p in function.parameters if p.default is None and not p.captured]
        integers = [name.id for name in given if name.type == ir.Number("int")]
        is_checked = function.launch and integers and self._goes_by_arguments
        return super().function(function, indent, [f'integers="{" ".join(integers)}"', *hints] if is_checked else hints)

    def features(self, program: ir.Program, launches: Sequence[ir.Launch]) -> Mapping[str, bool]:
        scalars = (p for kernel in program.kernels for p in kernel.parameters if isinstance(p.name.type, ir.Tile))
        return {
            "parts": any(launch.rows for launch in launches),
            "bulk": any(launch.bulk for launch in launches if isinstance(launch, buffers.FactoryLaunch)),
            "numbers": any(parameter.parts for parameter in scalars),
            "tf32": any(op.option("tf32") for f in program.functions for op in walk.ops(f.body, "any_gemm")),
        }
