"""The Triton back end."""

from translate.compiler.backends.file import FileBackend
from translate.compiler.backends.triton.expressions import TritonExpressions
from translate.compiler.backends.triton.functions import TritonFunctions
from translate.compiler.backends.triton.launching import TritonLaunch


class Backend(FileBackend):
    expression_printer = TritonExpressions
    function_printer = TritonFunctions
    launch_printer = TritonLaunch
