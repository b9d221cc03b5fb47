"""The Triton back end."""

from collections.abc import Sequence

from translate.backends import code
from translate.backends.support import Support
from translate.backends.triton.functions import FunctionPrinter
from translate.ir import dtypes, walk
from translate.ir import nodes as ir
from translate.ir.module import Links, Module, Reference
from translate.resources import rules


class TritonBackend:
    """Writes the parts of one file. Ask for `support` and `imports` last: they follow from what was written."""

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        launches = [kernel.launch for kernel in program.kernels if kernel.launch]
        features = {
            "lists": any(launch.lists for launch in launches),
            "dot": any(launch.dot for launch in launches),
            "no_dot": not all(launch.dot for launch in launches),
            "int64": any(p.name.type == ir.Tile(dtypes.INT64) for kernel in program.kernels for p in kernel.parameters),
            "parts": any(launch.rows for launch in launches),
            "checks": any(launch.checks for launch in launches),
            "tuned": any(launch.tuned for launch in launches),
            "waves": any("waves" in dict(launch.tuned) for launch in launches),
            "tf32": any(op.option("tf32") for f in program.functions for op in walk.ops(f.body, "dot", "matmul")),
            "descriptors": any(launch.descriptors for launch in launches),
            "dtypes": any(isinstance(p.name.type, ir.DType) for kernel in program.kernels for p in kernel.parameters),
            "cupy": "cupy" in module.text,
            "captured": any(parameter.captured for kernel in program.kernels for parameter in kernel.parameters),
        }
        features = dict.fromkeys(features, True) if links.is_general or links.support else features
        self._support = Support(
            "triton", module, program, links, features | {"detaches": bool(links.support or links.is_general)}
        )
        self._printer = FunctionPrinter(self._support.use, module.indent)

    def function(self, function: ir.Function, indent: str, hints: Sequence[str]) -> list[str]:
        self._support.use("tl")  # Triton's interpreter looks for it in the module of every function
        return self._printer.function(function, indent, hints)

    def reference(self, reference: Reference) -> str:
        if reference.role == "literal":
            return code.flat(code.at_least(code.PRECEDENCE["unary"], code.literal(reference.literal)))
        if reference.role == "dtype":
            return self._support.use(rules("to_triton")["dtypes"][reference.literal])
        if reference.role == "assign_launch":  # it may stand in a function, where a plain name would be a local
            name = self._support.use("launch")
            return name if "." in name else f'globals()["{name}"]'
        if reference.role == "unavailable":
            name = self._support.use(rules("to_triton")["host"]["unavailable"])
            return code.flat(code.call(name, [code.literal(reference.literal)]))
        return self._support.use(rules("to_triton")["host"][reference.role])

    def provide(self, piece: str) -> str:
        return self._support.use(piece)

    def support(self) -> str:
        return self._support.text()

    def imports(self) -> dict[str, tuple[str, str]]:
        return self._support.imports()
