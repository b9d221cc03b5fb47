"""Prints IR functions as `@triton.jit` functions."""

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, names
from translate.compiler.backends.functions import FunctionPrinter
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir


class TritonFunctions(FunctionPrinter):
    def decorators(self, function: ir.Function, indent: str) -> list[str]:
        self.use("tl")  # Triton's interpreter looks for it in the module of every function
        options: list[tuple[str, Code]] = []
        if function.launch and function.launch.checks:
            options.append(("debug", "True"))
        if function.launch and function.launch.unspecialised:
            options.append(("do_not_specialize", names(function.launch.unspecialised)))
        head = self.use("triton.jit")
        return code.lines(code.call(head, [], options) if options else head, indent, self.unit, before="@")

    def annotation(self, name: ir.Name, is_kernel: bool) -> str:
        if static.is_static(name):
            return self.use("tl.constexpr")
        return self.use("tl.int64") if is_kernel and name.type == ir.Tile(dtypes.INT64) else ""

    def assignment(self, statement: ir.Assign) -> tuple[str, Code]:
        if isinstance(statement.target, ir.Name) and static.is_static(statement.target):
            return f"{statement.target.id}: {self.use('tl.constexpr')} = ", self.expression(statement.value)
        return super().assignment(statement)

    def iterable(self, loop: ir.For) -> Code:
        if static.is_static(loop.counter):
            return code.call(self.use("tl.static_range"), self.bounds(loop))
        if loop.stages:
            return code.call(self.use("tl.range"), self.bounds(loop), [("num_stages", self.expression(loop.stages))])
        if loop.is_flattened:
            return code.call(self.use("tl.range"), self.bounds(loop), [("flatten", "True")])
        return super().iterable(loop)
