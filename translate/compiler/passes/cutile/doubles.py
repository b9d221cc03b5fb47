"""Gives float64 code its constants in full, where cuTile would round every float to float32.

A literal is spelled as text. The launcher works out any other constant, and passes its bits as an integer. Where it
cannot, the kernel does not compile for float64.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.launch import known_at_launch

_DOUBLE = ir.Tile(dtypes.named("float64"))


def keep_doubles(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(_Function(function).rewritten() for function in program.functions))


class _Function:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.namer = Namer.of(function)
        self.bits: dict[ir.Expr, ir.Name] = {}

    def rewritten(self) -> ir.Function:
        function = replace(self.function, body=walk.rewrite(self.function.body, self._rule))
        if not function.launch:
            return function
        hints = (*function.launch.hints, *((name.id, value) for value, name in self.bits.items()))
        added = (ir.Parameter(name, default=static.ZERO) for name in self.bits.values())
        return replace(
            function, parameters=(*function.parameters, *added), launch=replace(function.launch, hints=hints)
        )

    def _rule(self, node: Any) -> Any:
        if isinstance(node, ir.Assign) and isinstance(kind := node.target.type, ir.Tile):
            value = self._in_full(node.value, kind.dtype)
            return node if value is node.value else replace(node, value=build.full(kind.shape, value, kind.dtype))
        dtype = build.dtype_of_numbers(node) if isinstance(node, ir.Op) else None
        if dtype is None:
            return node
        return replace(node, args=tuple(self._in_full(arg, dtype) for arg in node.args))

    def _in_full(self, value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
        if value.type not in (ir.Number("float"), ir.Number("any")) or not dtypes.may_be(dtype, "float64"):
            return value
        resolved = static.resolve(value)
        if isinstance(resolved, ir.Const):
            is_kept = static.to_float32(resolved.value) == resolved.value or resolved.value != resolved.value
            exact = build.op("double", (static.const(repr(resolved.value)),), _DOUBLE)
            return value if is_kept else build.cast(exact, dtype)
        if walk.ops(resolved, "to_float32"):
            return value
        if not (self.function.launch and known_at_launch(resolved, self.function)):
            return self._by_cases(resolved, dtype)
        if resolved not in self.bits:
            word = value.id if isinstance(value, ir.Name) else "constant"
            self.bits[resolved] = ir.Name(self.namer.fresh(f"{word}_bits"), ir.Number("int"))
        return build.op("in_full", (value, self.bits[resolved], dtype), ir.Tile(dtype))

    def _by_cases(self, value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
        """A constant that depends on more than numbers, such as a choice by dtype."""
        if not (isinstance(value, ir.Op) and value.name == "select"):
            return build.op("single_only", (value, dtype), ir.Tile(dtype))
        test, *choices = value.args
        exact = (self._in_full(choice, dtype) for choice in choices)
        tiles = (build.full((), each, dtype) if static.is_static(each) else each for each in exact)
        return build.op("select", (test, *tiles), ir.Tile(dtype))
