"""The TileLang back end."""

import re
from dataclasses import replace

from translate.compiler.backends.file import FileBackend
from translate.compiler.backends.tilelang.expressions import TileLangExpressions
from translate.compiler.backends.tilelang.functions import TileLangFunctions
from translate.compiler.backends.tilelang.launching import TileLangLaunch
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Links, Module

_POSTPONED = re.compile(r"^from\s+__future__\s+import\s[\s\w,(]*\bannotations\b", re.MULTILINE)


class Backend(FileBackend):
    expression_printer = TileLangExpressions
    function_printer = TileLangFunctions
    launch_printer = TileLangLaunch

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        # The front end may have removed the file's own imports of TileLang.
        imported = {name: path for name, path in module.imported.items() if path.partition(".")[0] != "tilelang"}
        super().__init__(replace(module, imported=imported), program, links)
        assert isinstance(self._printer, TileLangFunctions)
        self._printer.postpones_annotations = bool(_POSTPONED.search(module.text))
