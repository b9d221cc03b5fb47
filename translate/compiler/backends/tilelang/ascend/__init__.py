"""The back end for TileLang's Ascend dialect."""

from translate.compiler.backends import tilelang as gpu
from translate.compiler.backends.tilelang.ascend.printers import AscendExpressions, AscendFunctions, AscendLaunch


class Backend(gpu.Backend):
    expression_printer = AscendExpressions
    function_printer = AscendFunctions
    launch_printer = AscendLaunch
