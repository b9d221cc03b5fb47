"""The cuTile back end."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from translate.compiler.backends.cutile.expressions import CuTileExpressions
from translate.compiler.backends.cutile.functions import CuTileFunctions, doubles_of, flags_of
from translate.compiler.backends.file import FileBackend
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Links, Module
from translate.core.languages import LANGUAGES


class Backend(FileBackend):
    expression_printer = CuTileExpressions
    function_printer = CuTileFunctions

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        self._source_language = module.language
        # A file that is read from cuTile loses its own import of it.
        imported = {name: path for name, path in module.imported.items() if path != LANGUAGES["cutile"].module}
        super().__init__(replace(module, imported=imported), program, links)

    def features(self, program: ir.Program, launches: Sequence[ir.Launch]) -> Mapping[str, bool]:
        return {
            "latency": any("latency" in dict(launch.hints) for launch in launches),
            "inside": any(map(flags_of, program.kernels)),
            "doubles": any(map(doubles_of, program.kernels)),
            "large_arrays": self._source_language == "tilelang",  # whose kernels widen their indices to suit
            "defaults": any(p.default is not None for kernel in program.kernels for p in kernel.parameters),
        }
