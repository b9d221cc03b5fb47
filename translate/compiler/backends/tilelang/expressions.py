"""Spells scalar expressions and tile steps in TileLang, mostly from the rows of rules/ops.toml."""

from dataclasses import replace
from typing import Any

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.expressions import ExpressionPrinter
from translate.compiler.ir import buffers, build, static
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import refuse
from translate.core.resources import rules

_CUDA_ATOMICS = {"xchg": "Exch", "cas": "CAS"}  # the others are named as in the IR


def _reach(op: ir.Op) -> str:
    return "_system" if op.option("system") else ""


class TileLangExpressions(ExpressionPrinter):
    language = "tilelang"
    silent_options = ("mixes",)

    def __call__(self, expr: ir.Expr) -> Code:
        return expr.id if isinstance(expr, buffers.Given) else super().__call__(expr)

    def row(self, op: ir.Op) -> dict[str, Any]:
        row = rules("ops")[op.name]
        if spelling := row.get("to_tilelang"):
            return spelling.get("static", spelling) if static.is_static(op) else spelling
        if "operator" in row:
            return {"infix" if row["arity"] == 2 else "prefix": row["operator"]}
        return {"call": f"T.{row['tilelang']}"} if "tilelang" in row else {}

    def from_rules(self, op: ir.Op) -> Code:
        row = self.row(op)
        if static.is_static(op) and rules("ops")[op.name].get("result") == "float" and "call" in row:
            return code.call(self.use("on_constants"), [code.literal(op.name), *map(self, op.args)])
        if not row or "form" in row:
            raise refuse("T110", f"TileLang has no form of `{op.name}`")
        return super().from_rules(op)

    def _call(self, name: str, *args: Code, **keywords: Code) -> Code:
        return code.call(self.use(name), args, list(keywords.items()))

    def _number(self, op: ir.Op) -> Code:
        return self(op.args[0])

    def _at(self, op: ir.Op) -> Code:
        return self.subscript(op.args[0], *map(self, op.args[1:]))

    def _region(self, op: ir.Op) -> Code:
        """A matrix that lies along an array's last axes is named by its corner."""
        array, *items = op.args
        spans = [item for item in items if isinstance(item, ir.Op) and item.name == "span"]
        if len(spans) < 2 or items[-len(spans) :] != spans:
            return self._at(op)
        return self.subscript(array, *map(self, (*items[: -len(spans)], *(span.args[0] for span in spans))))

    def _alloc_shared(self, op: ir.Op) -> Code:
        if strides := op.option("strides"):
            return self._call("alloc_operand", *map(self, op.args), strides=self(strides))
        return self.from_rules(op)

    def _copy(self, op: ir.Op) -> Code:
        source, target = op.args
        for helper, tile, region in ("load_box", target, source), ("store_box", source, target):
            match region:
                case ir.Op("region", (array, ir.Op("layout", (offset, shape, strides)), *spans)):
                    start = static.pack(span.args[0] for span in spans if isinstance(span, ir.Op))
                    keywords = {"shape": shape, "strides": strides, "start": start, **dict(op.options)}
                    named = [code.Affix(f"{key}=", self(value)) for key, value in keywords.items()]
                    return code.listing(self.use(helper), "()", [*map(self, (tile, array, offset)), *named])
        return self.from_rules(op)

    def _span(self, op: ir.Op) -> Code:
        start, size = op.args
        if start == static.ZERO:
            return code.Affix("0:", code.at_least(code.PRECEDENCE["atom"], self(size)))
        return code.Affix(f"{code.flat(self(start))} : ", code.infix("+", self(start), self(size)))

    def _shape(self, op: ir.Op) -> Code:
        name = "shape" if op.name == "shape" else "strides"
        return code.Group(code.member(self(op.args[0]), name), "[]", (self(op.args[1]),))

    def _stride(self, op: ir.Op) -> Code:
        return self._call("T.cast", self._shape(op), self.use("T.int32"))

    def _list_length(self, op: ir.Op) -> Code:
        return self._shape(replace(op, name="shape", args=(*op.args, static.ZERO)))

    def _attribute(self, op: ir.Op) -> Code:
        name = op.option("attribute")
        return code.member(self(op.args[0]), "bytes" if name == "itemsize" else name)

    def _dtype_of(self, op: ir.Op) -> Code:
        has_one = buffers.is_buffer(op.args[0]) or isinstance(op.args[0].type, ir.Array)
        return code.member(self(op.args[0]), "dtype") if has_one else self._call("dtype_of", self(op.args[0]))

    def _log2_of(self, op: ir.Op) -> Code:
        return code.call(code.member(code.infix("-", self(op.args[0]), "1"), "bit_length"), [])

    def _fill(self, op: ir.Op) -> Code:
        return self._call("T.fill", *map(self, reversed(op.args)))

    def _reduce_into(self, op: ir.Op) -> Code:
        return self._call(f"T.reduce_{op.option('kind')}", *map(self, op.args), dim=str(op.option("dim")))

    def _atomic_update(self, op: ir.Op) -> Code:
        kind = op.option("kind")
        element, *values = map(self, op.args)
        if kind in ("load", "store") or (kind in ("add", "max", "min") and not op.option("system")):
            keywords = {key: self(value) for key, value in op.options if key not in ("kind", "system")}
            return self._call(f"T.atomic_{kind}", element, *values, **keywords)
        name = f"atomic{_CUDA_ATOMICS.get(kind, kind.title())}{_reach(op)}"
        if kind not in ("add", "max", "min"):
            return self._call("atomic_on_bits", code.literal(name), element, *values)
        dtype = self(build.op("attribute", getattr(op.args[0], "args", ())[:1], ir.Static(), attribute="dtype"))
        address = self._call("T.address_of", element)
        return self._call("T.call_extern", dtype, code.literal(name), address, *values)

    def _atomic_fence(self, op: ir.Op) -> Code:
        return self._call("T.call_extern", code.literal("handle"), code.literal("__threadfence" + _reach(op)))

    def _static_assert(self, op: ir.Op) -> Code:
        test, *message = map(self, op.args)
        return code.Affix("assert ", test, "".join(f", {code.flat(text)}" for text in message))
