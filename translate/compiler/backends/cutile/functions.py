"""Prints IR functions as cuTile's."""

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.functions import FunctionPrinter
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir

_SCALARS = {"int32": "int", "float32": "float", "bool": "bool", "int64": "ct.ScalarInt64"}


class CuTileFunctions(FunctionPrinter):
    def decorators(self, function: ir.Function, indent: str) -> list[str]:
        return [f"{indent}@{self.use('ct.kernel')}"] if function.launch else []

    def annotation(self, name: ir.Name, is_kernel: bool) -> str:
        return self._annotation(name.type) if is_kernel else ""

    def _annotation(self, kind: ir.Type) -> str:
        if static.is_static(kind):
            constant = self.use("ct.Constant")
            return f"{constant}[{kind.kind}]" if isinstance(kind, ir.Number) and kind.kind != "any" else constant
        if isinstance(kind, ir.Tuple) and ir.Tile(dtypes.INT64) in kind.items:
            return f"tuple[{', '.join(self._annotation(item) or 'object' for item in kind.items)}]"
        if isinstance(kind, ir.Array):
            return self.use("ct.IndexedWithInt64") if kind.index_dtype == "int64" else ""
        return self.use(_SCALARS.get(static.literal(kind.dtype), "")) if isinstance(kind, ir.Tile) else ""

    def iterable(self, loop: ir.For) -> Code:
        counted = super().iterable(loop)
        return code.call(self.use("ct.static_iter"), [counted]) if static.is_static(loop.counter) else counted
