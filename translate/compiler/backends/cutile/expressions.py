"""Spells IR expressions in cuTile, mostly from the rows of rules/ops.toml and rules/to_cutile.toml."""

from typing import Any

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.expressions import ExpressionPrinter
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.core.resources import rules


class CuTileExpressions(ExpressionPrinter):
    language = "cutile"
    silent_options = ("implicit",)

    def row(self, op: ir.Op) -> dict[str, Any]:
        table = rules("ops")[op.name]
        if row := table.get("to_cutile"):
            return row.get("static", row) if static.is_static(op) else row
        if "operator" in table and not op.options:
            return {"infix" if table["arity"] == 2 else "prefix": table["operator"]}
        return {"call": f"ct.{table['cutile']}"}

    def _scalar(self, op: ir.Op) -> Code:
        return code.call(self(op.args[0]), [self(op.args[1])])

    def _method(self, op: ir.Op) -> Code:
        owner, name, *args = op.args
        keywords = [(key, self(value)) for key, value in op.options]
        return code.call(code.member(self(owner), static.literal(name)), list(map(self, args)), keywords)

    _writing_method = _method

    def _shape(self, op: ir.Op) -> Code:
        return code.Group(code.member(self(op.args[0]), "shape"), "[]", (self(op.args[1]),))

    def _stride(self, op: ir.Op) -> Code:
        return code.Group(code.member(self(op.args[0]), "strides"), "[]", (self(op.args[1]),))

    def _promote(self, op: ir.Op) -> Code:
        helper = "common" if op.option("widens") else "mix" if op.option("mixes") else "promote"
        return code.call(self.use(helper), list(map(self, op.args)))

    def _rank(self, op: ir.Op) -> Code:
        return code.member(self(op.args[0]), "ndim")

    def _list_item(self, op: ir.Op) -> Code:
        return self._item(op)

    def _dtype_of(self, op: ir.Op) -> Code:
        return code.member(self(op.args[0]), "dtype")

    def _attribute(self, op: ir.Op) -> Code:
        owner = op.args[0]
        name = op.option("attribute")
        if not isinstance(owner.type, ir.DType):
            return code.member(self(owner), name)
        bits = code.call(self.use("bits_of"), [self(owner)])
        return bits if name == "bits" else code.call(self.use("ct.cdiv"), [bits, "8"])
