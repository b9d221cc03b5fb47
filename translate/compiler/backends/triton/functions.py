"""Prints IR functions as `@triton.jit` functions, with a launcher on each kernel."""

from collections.abc import Sequence

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.functions import FunctionPrinter, of_parameters, table, tuned, words
from translate.compiler.backends.triton.expressions import TritonExpressions
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir


class TritonFunctions(FunctionPrinter):
    def decorators(self, function: ir.Function, indent: str, hints: Sequence[Code]) -> list[str]:
        self.use("tl")  # Triton's interpreter looks for it in the module of every function
        above = self.launcher(self._settings(function, function.launch), hints, indent) if function.launch else []
        return [*above, f"{indent}@{self.use('triton.jit')}"]

    def _settings(self, kernel: ir.Function, launch: ir.Launch) -> list[tuple[str, Code | None]]:
        on_host = TritonExpressions(self.use, owner="p.")
        blocks: list[tuple[str, Code]] = []
        for descriptor in launch.descriptors:
            sizes = code.Group("", "[]", tuple(map(on_host, descriptor.block)))
            pair = code.Group("", "()", (code.literal(descriptor.array), sizes), is_tuple=True)
            blocks.append((descriptor.name, pair))
        likely = [(name, on_host(value)) for name, value in launch.hints if name in ("threads", "stages")]
        assert launch.tile is not None
        return [
            ("arrays", words((*launch.arrays, *launch.lists))),
            ("writes", words(launch.writes)),
            ("tile", of_parameters(on_host(launch.tile))),
            ("dot", "True" if launch.dot else None),
            ("rows", of_parameters(on_host(launch.rows)) if launch.rows else None),
            ("checks", "True" if launch.checks else None),
            ("likely", of_parameters(table(likely)) if likely else None),
            ("tuned", tuned(launch)),
            ("descriptors", of_parameters(table(blocks)) if blocks else None),
        ]

    def annotation(self, name: ir.Name, is_kernel: bool) -> str:
        if static.is_static(name):
            return self.use("tl.constexpr")
        return self.use("tl.int64") if is_kernel and name.type == ir.Tile(dtypes.INT64) else ""  # the launcher reads it

    def assignment(self, statement: ir.Assign) -> tuple[str, Code]:
        if isinstance(statement.target, ir.Name) and static.is_static(statement.target):
            return f"{statement.target.id}: {self.use('tl.constexpr')} = ", self.expression(statement.value)
        return super().assignment(statement)

    def iterable(self, loop: ir.For) -> Code:
        if static.is_static(loop.counter):
            return code.call(self.use("tl.static_range"), self.bounds(loop))
        if loop.stages:
            return code.call(self.use("tl.range"), self.bounds(loop), [("num_stages", self.expression(loop.stages))])
        return super().iterable(loop)
