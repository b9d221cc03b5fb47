"""Spells IR expressions as Python: what every target writes alike, and the ops that have a row in rules/ops.toml."""

from collections.abc import Callable
from typing import Any

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import KEEP
from translate.core.resources import rules


class ExpressionPrinter:
    """A target's subclass names its `language`, and has a method `_NAME` for each op with a syntax of its own."""

    language: str
    silent_options: tuple[str, ...] = ()

    def __init__(self, use: Callable[[str], str], spelling: str = "{}") -> None:
        self.use = use  # turns a name that support code or an import provides into the name that it has in this file
        self.spelling = spelling  # of a variable, which host code may take from an object or a dictionary

    def __call__(self, expr: ir.Expr) -> Code:
        match expr:
            case ir.Const(type=ir.DType()):
                return self.use(rules(f"to_{self.language}")["dtypes"][expr.value])
            case ir.Const():
                return code.literal(expr.value)
            case ir.Name():
                return self.spelling.format(expr.id)
            case ir.FunctionRef():
                return expr.name
            case ir.Call():
                return code.call(self(expr.callee), self.arguments(expr.args))
            case ir.Op():
                special = getattr(self, f"_{expr.name}", None)
                return special(expr) if special else self.from_rules(expr)
        raise AssertionError(f"{type(expr).__name__} was not lowered")

    def arguments(self, args: tuple[ir.Expr, ...]) -> list[Code]:
        return list(map(self, args))

    def row(self, op: ir.Op) -> dict[str, Any]:
        """The op's spelling in this language, which is empty if it has none."""
        row = rules("ops")[op.name].get(self.language, {})
        return row.get("static", row) if static.is_static(op) else row

    def from_rules(self, op: ir.Op) -> Code:
        row = self.row(op)
        args = [self(arg) for arg in op.args]
        if "infix" in row:
            return code.infix(row["infix"], *args)
        if "prefix" in row:
            return code.prefix(row["prefix"], *args)
        names = row.get("keywords", {})
        keywords = [(names.get(key, key), self(value)) for key, value in op.options if key not in self.silent_options]
        if "method" in row:
            return code.call(code.member(args[0], row["method"]), args[1:], keywords)
        return code.call(self.use(row.get("call") or row["helper"]), args, keywords)

    def _tuple(self, op: ir.Op) -> Code:
        return code.Group("", "()", tuple(map(self, op.args)), is_tuple=True)

    def subscript(self, owner: ir.Expr, *items: Code) -> Code:
        return code.Group(code.at_least(code.PRECEDENCE["atom"], self(owner)), "[]", items)

    def _item(self, op: ir.Op) -> Code:
        return self.subscript(op.args[0], self(op.args[1]))

    def _tuple_slice(self, op: ir.Op) -> Code:
        return self.subscript(op.args[0], f"{op.option('start', '')}:{op.option('stop', '')}")

    def _expand(self, op: ir.Op) -> Code:
        items = ["None" if axis in op.option("axes") else ":" for axis in range(len(build.shape_of(op)))]
        return self.subscript(op.args[0], *items)

    def _select(self, op: ir.Op) -> Code:
        return code.conditional(*map(self, op.args))

    def _is_none(self, op: ir.Op) -> Code:
        return code.infix("is", self(op.args[0]), "None")

    def _not(self, op: ir.Op) -> Code:
        inner = op.args[0]
        if isinstance(inner, ir.Op) and inner.name == "is_none":
            return code.infix("is not", self(inner.args[0]), "None")
        return code.prefix("not", self(inner))

    def _keep(self, op: ir.Op) -> Code:
        return code.call(KEEP, self.arguments(op.args))

    def _support_function(self, op: ir.Op) -> Code:
        return self.use(static.literal(op.args[0]))
