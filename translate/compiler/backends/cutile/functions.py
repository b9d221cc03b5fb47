"""Prints IR functions as cuTile's, with `@ct.kernel` and a launcher on each kernel."""

from collections.abc import Sequence

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.cutile.expressions import CuTileExpressions
from translate.compiler.backends.functions import FunctionPrinter, of_parameters, table, tuned, words
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir

_SCALARS = {"int32": "int", "float32": "float", "bool": "bool", "int64": "ct.ScalarInt64"}


def flags_of(kernel: ir.Function) -> list[tuple[str, ir.Expr]]:
    """The constants that say whether boxes start inside their arrays, each with the launcher's test for it."""
    return _from_launcher(kernel, static.FALSE)


def doubles_of(kernel: ir.Function) -> list[tuple[str, ir.Expr]]:
    """The constants that hold the bits of a float64, each with that number."""
    return _from_launcher(kernel, static.ZERO)


def _from_launcher(kernel: ir.Function, default: ir.Expr) -> list[tuple[str, ir.Expr]]:
    added = {each.name.id for each in kernel.parameters if each.default == default}
    return [(name, value) for name, value in kernel.launch.hints if name in added] if kernel.launch else []


class CuTileFunctions(FunctionPrinter):
    def decorators(self, function: ir.Function, indent: str, hints: Sequence[Code]) -> list[str]:
        if not (launch := function.launch):
            return []
        on_host = CuTileExpressions(self.use, owner="p.")
        stages = dict(launch.hints).get("latency")
        inside = [(name, on_host(test)) for name, test in flags_of(function)]
        doubles = [(name, of_parameters(on_host(value))) for name, value in doubles_of(function)]
        assert launch.tile is not None
        settings: list[tuple[str, Code | None]] = [
            ("writes", words(launch.writes)),
            ("tile", of_parameters(on_host(launch.tile))),
            ("dot", "True" if launch.dot else None),
            ("stages", of_parameters(on_host(stages)) if stages else None),
            ("inside", code.Affix("lambda p, bid: ", table(inside)) if inside else None),
            ("doubles", table(doubles) if doubles else None),
            ("tuned", tuned(launch)),
        ]
        return [*self.launcher(settings, hints, indent), f"{indent}@{self.use('ct.kernel')}"]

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
