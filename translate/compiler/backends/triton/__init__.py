"""The Triton back end."""

from collections.abc import Mapping, Sequence

from translate.compiler.backends.file import FileBackend
from translate.compiler.backends.triton.expressions import TritonExpressions
from translate.compiler.backends.triton.functions import TritonFunctions
from translate.compiler.ir import dtypes, walk
from translate.compiler.ir import nodes as ir


class Backend(FileBackend):
    expression_printer = TritonExpressions
    function_printer = TritonFunctions

    def features(self, program: ir.Program, launches: Sequence[ir.Launch]) -> Mapping[str, bool]:
        return {
            "int64": any(p.name.type == ir.Tile(dtypes.INT64) for kernel in program.kernels for p in kernel.parameters),
            "parts": any(launch.rows for launch in launches),
            "likely": any(launch.hints for launch in launches),
            "checks": any(launch.checks for launch in launches),
            "tf32": any(op.option("tf32") for f in program.functions for op in walk.ops(f.body, "dot", "matmul")),
            "descriptors": any(launch.descriptors for launch in launches),
        }
