"""Spells IR expressions in Triton, mostly from the rows of rules/ops.toml."""

from dataclasses import replace

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.expressions import ExpressionPrinter
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


class TritonExpressions(ExpressionPrinter):
    language = "triton"
    silent_options = ("implicit", "raw", "mixes")

    def arguments(self, args: tuple[ir.Expr, ...]) -> list[Code]:
        """An array's pointer, shape and strides stay together on a line."""
        result: list[Code] = []
        rest = list(args)
        while rest:
            is_array = isinstance(rest[0], ir.Name) and isinstance(rest[0].type, ir.Array | ir.ArrayList)
            count = (
                3 if is_array and len(rest) > 2 and rest[1].type == ir.Handle() and isinstance(rest[1], ir.Name) else 1
            )
            parts = [self(arg) for arg in rest[:count]]
            rest = rest[count:]
            result.append(parts[0] if count == 1 else ", ".join(map(code.flat, parts)))
        return result

    def from_rules(self, op: ir.Op) -> Code:
        if static.is_static(op) and self.row(op).get("wide"):
            return code.call(self.use("on_constants"), [code.literal(op.name), *map(self, op.args)])
        return super().from_rules(op)

    def _attribute(self, op: ir.Op) -> Code:
        name = op.option("attribute")
        if name == "bits" and isinstance(op.args[0].type, ir.DType):
            name = "primitive_bitwidth"
        return code.member(self(op.args[0]), name)

    def _dtype_of(self, op: ir.Op) -> Code:
        return code.member(self(op.args[0]), "dtype.element_ty" if isinstance(op.args[0].type, ir.Array) else "dtype")

    def _plain_function(self, op: ir.Op) -> Code:
        return code.call(self.use(static.literal(op.args[0])), [self(op.args[1])])

    def _load_tile(self, op: ir.Op) -> Code:
        keywords = [code.Affix(f"{name}=", self(value)) for name, value in op.options]
        return code.Group(self.use("load_tile"), "()", (*self.arguments(op.args), *keywords), is_filled=True)

    def _promote(self, op: ir.Op) -> Code:
        match op.args:
            case (ir.Op(name="promote", args=(inner, static.ZERO)), number) if number == static.const(0.0):
                return self._promote(replace(op, args=(inner, number)))  # a float of it is the same either way
        shorthand = {static.const(0.0): "float_of", static.ZERO: "at_least_int"}.get(op.args[1])  # type: ignore[call-overload]
        return code.call(self.use(shorthand), [self(op.args[0])]) if shorthand else self.from_rules(op)
