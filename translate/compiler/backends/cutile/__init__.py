"""The cuTile back end."""

from dataclasses import replace

from translate.compiler.backends.cutile.expressions import CuTileExpressions
from translate.compiler.backends.cutile.functions import CuTileFunctions
from translate.compiler.backends.cutile.launching import CuTileLaunch
from translate.compiler.backends.file import FileBackend
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Links, Module
from translate.core.languages import LANGUAGES


class Backend(FileBackend):
    expression_printer = CuTileExpressions
    function_printer = CuTileFunctions
    launch_printer = CuTileLaunch

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        # A file that is read from cuTile loses its own import of it.
        imported = {name: path for name, path in module.imported.items() if path != LANGUAGES["cutile"].module}
        super().__init__(replace(module, imported=imported), program, links)
