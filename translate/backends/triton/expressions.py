"""Spells IR expressions in Triton, mostly from the rows of rules/ops.toml."""

from collections.abc import Callable
from typing import Any

from translate.backends import code
from translate.backends.code import Code
from translate.ir import build, static
from translate.ir import nodes as ir
from translate.resources import rules

_SILENT_OPTIONS = ("implicit", "raw")


class Speller:
    """`use` turns a name that the support code or an import provides into the name that it has in this file."""

    def __init__(self, use: Callable[[str], str], owner: str = "") -> None:
        self.use = use
        self.owner = owner  # in host code, the object that holds the kernel's parameters

    def __call__(self, expr: ir.Expr) -> Code:
        match expr:
            case ir.Const(type=ir.DType()):
                return self.use(rules("to_triton")["dtypes"][expr.value])
            case ir.Const():
                return code.literal(expr.value)
            case ir.Name():
                return f"{self.owner}{expr.id}"
            case ir.FunctionRef():
                return expr.name
            case ir.Call():
                return code.call(self(expr.callee), self._arguments(expr.args))
            case ir.Op():
                special = getattr(self, f"_{expr.name}", None)
                return special(expr) if special else self._from_rules(expr)
        raise AssertionError(f"{type(expr).__name__} was not lowered")

    def _arguments(self, args: tuple[ir.Expr, ...]) -> list[Code]:
        """An array's pointer, shape and strides stay together on a line."""
        result: list[Code] = []
        rest = list(args)
        while rest:
            count = 3 if isinstance(rest[0], ir.Name) and isinstance(rest[0].type, ir.Array | ir.ArrayList) else 1
            parts, rest = [self(arg) for arg in rest[:count]], rest[count:]
            result.append(parts[0] if count == 1 else ", ".join(map(code.flat, parts)))
        return result

    def _from_rules(self, op: ir.Op) -> Code:
        row: dict[str, Any] = rules("ops")[op.name]["triton"]
        args = [self(arg) for arg in op.args]
        if static.is_static(op) and row.get("wide") and "static" not in row:
            return code.call(self.use("on_constants"), [code.literal(op.name), *args])
        row = row.get("static", row) if static.is_static(op) else row
        if "infix" in row:
            return code.infix(row["infix"], *args)
        if "prefix" in row:
            return code.prefix(row["prefix"], *args)
        names = row.get("keywords", {})
        keywords = [(names.get(key, key), self(value)) for key, value in op.options if key not in _SILENT_OPTIONS]
        if "method" in row:
            return code.call(code.member(args[0], row["method"]), args[1:], keywords)
        return code.call(self.use(row.get("call") or row["helper"]), args, keywords)

    def _tuple(self, op: ir.Op) -> Code:
        return code.Group("", "()", tuple(map(self, op.args)), is_tuple=True)

    def _list(self, op: ir.Op) -> Code:
        return code.Group("", "[]", tuple(map(self, op.args)))

    def _index(self, owner: ir.Expr, *items: Code) -> Code:
        return code.Group(code.at_least(code.PRECEDENCE["atom"], self(owner)), "[]", items)

    def _item(self, op: ir.Op) -> Code:
        return self._index(op.args[0], self(op.args[1]))

    def _tuple_slice(self, op: ir.Op) -> Code:
        return self._index(op.args[0], f"{op.option('start', '')}:{op.option('stop', '')}")

    def _expand(self, op: ir.Op) -> Code:
        return self._index(
            op.args[0], *("None" if axis in op.option("axes") else ":" for axis in range(len(build.shape_of(op))))
        )

    def _select(self, op: ir.Op) -> Code:
        return code.conditional(*map(self, op.args))

    def _is_none(self, op: ir.Op) -> Code:
        return code.infix("is", self(op.args[0]), "None")

    def _not(self, op: ir.Op) -> Code:
        inner = op.args[0]
        if isinstance(inner, ir.Op) and inner.name == "is_none":
            return code.infix("is not", self(inner.args[0]), "None")
        return code.prefix("not", self(inner))

    def _attribute(self, op: ir.Op) -> Code:
        name = op.option("attribute")
        return code.member(
            self(op.args[0]), "primitive_bitwidth" if (name, type(op.args[0].type)) == ("bits", ir.DType) else name
        )

    def _dtype_of(self, op: ir.Op) -> Code:
        return code.member(self(op.args[0]), "dtype.element_ty" if isinstance(op.args[0].type, ir.Array) else "dtype")

    def _promote(self, op: ir.Op) -> Code:
        shorthand = {static.const(0.0): "float_of", static.ZERO: "at_least_int"}.get(op.args[1])  # type: ignore[call-overload]
        return code.call(self.use(shorthand), [self(op.args[0])]) if shorthand else self._from_rules(op)

    def _support_function(self, op: ir.Op) -> Code:
        return self.use(static.literal(op.args[0]))
