"""Spells out each conversion to and from a narrow dtype, and each question about one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.narrow.erasing import HOLDERS
from translate.compiler.passes.narrow.scale_arrays import OF_NUMBERS, ScaleArrays, alternatives
from translate.compiler.passes.statements import with_blocks
from translate.core.diagnostics import refuse

_BYTE = dtypes.named("uint8")


class Conversions:
    """Rewrites one function. Its types still name the narrow dtypes afterwards."""

    def __init__(self, function: ir.Function, arrays: ScaleArrays) -> None:
        self._function = function
        self._arrays = arrays
        self._location = function.location

    def body(self) -> ir.Block:
        return walk.map_statements(self._function.body, self._statement)

    def _statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        self._location = statement.location or self._function.location
        return [with_blocks(walk.rewrite(walk.header(statement), self._rule), walk.blocks(statement))]

    def _rule(self, node: Any) -> Any:
        match node:
            case ir.Load(padding=ir.Expr() as padding) if static.literal(padding) != 0:
                padded = self._by_dtype(dtypes.of(node), lambda name: self._encoded(padding, name), padding)
                return replace(node, padding=padded)
            case ir.Op(name="cast") if node.option("implicit") != "widening":
                return self.cast(node)
            case ir.Op(name="full", args=(_, value, dtype)) if static.is_static(value):
                single = build.full(build.shape_of(node), value, dtypes.FLOAT32)
                return self._by_dtype(dtype, lambda name: self._encoded(single, name), node)
            case ir.Op(name="bitcast", args=(_, dtype)) if dtypes.may_be(dtype, *dtypes.NIBBLES):
                return self._nibble_bitcast(node)
            case ir.Op(name="to_bytes", args=(value,)):
                packed = build.op("pack_nibbles", (value,), node.type)
                return self._by_dtype(dtypes.of(value), lambda name: packed if name in dtypes.NIBBLES else value, node)
            case ir.Op(name="from_bytes", args=(value, dtype)):
                return self._by_dtype(dtype, lambda name: _unpacked(value, name, node.type), node)
            case ir.Op(name="eq" | "ne", args=(ir.Expr(type=ir.DType()), _)):
                return self._comparison(node)
            case ir.Op(name="attribute", args=(ir.Expr(type=ir.DType()) as dtype,)) if (
                node.option("attribute") == "bits"
            ):
                return self._by_dtype(dtype, lambda name: static.const(dtypes.bits(name)), node)
            case ir.Op(name="dot") if any(dtypes.always(dtypes.of(each), *dtypes.NIBBLES) for each in node.args[:2]):
                return self._product(node)
            case ir.Op(type=ir.Tile()) if is_elementwise(node.name) or node.name in OF_NUMBERS:
                self._refuse_arithmetic(node)
        return node

    def _product(self, op: ir.Op) -> ir.Expr:
        """Every card multiplies these dtypes, which have all the values of a 4-bit one and of its partner."""
        dtype = dtypes.named("float16" if dtypes.always(dtypes.of(op), *dtypes.FLOATS) else "int8")
        operands = (self._rule(build.cast(each, dtype)) for each in op.args[:2])
        return replace(op, args=(*operands, *op.args[2:]))

    def _refuse_arithmetic(self, op: ir.Op) -> None:
        """It would work on the bits."""
        for operand in op.args:
            for dtype in alternatives(operand.type.dtype) if isinstance(operand.type, ir.Tile) else ():
                if (name := static.literal(dtype)) in dtypes.NARROW:
                    raise refuse("T110", f"`{op.name}` cannot take {name}; convert it first", self._location)

    def is_dtype(self, dtype: ir.Expr, name: str) -> ir.Expr:
        """Whether it is that narrow dtype, as a test that still works once it is held in a byte."""
        if not dtypes.may_be(dtype, name) or dtypes.always(dtype, name):
            return static.const(dtypes.may_be(dtype, name))
        dtype = static.resolve(dtype)
        if isinstance(dtype, ir.Op) and dtype.name == "select":
            then, otherwise = (self.is_dtype(side, name) for side in dtype.args[1:])
            is_plain = (then, otherwise) == (static.TRUE, static.FALSE)
            return dtype.args[0] if is_plain else static.choose(dtype.args[0], then, otherwise)
        if isinstance(dtype, ir.Op) and dtype.name == "promote":  # only numbers are promoted
            return static.FALSE
        alike = {each for each in dtypes.choices(dtype) if HOLDERS.get(each, each) == HOLDERS[name]} - {name}
        is_of_array = name == dtypes.SCALE and alike == {"uint8"}
        if is_of_array and not self._arrays.holds_scales(self._function.name, dtype):
            return static.FALSE
        if alike and not is_of_array:
            message = f"a value here may be {name} or {min(alike)}, and both are held in a byte"
            raise refuse("T110", message, self._location)
        return build.elementwise("eq", dtype, dtypes.named(HOLDERS[name]))

    def _by_dtype(self, dtype: ir.Expr, narrow: Callable[[str], ir.Expr], usual: ir.Expr) -> ir.Expr:
        """`narrow(name)` where the dtype is that narrow one."""
        result = usual
        for name in dtypes.NARROW:
            test = self.is_dtype(dtype, name)
            if test == static.TRUE:
                return narrow(name)
            if test != static.FALSE:
                chosen = narrow(name)
                kind = chosen.type if static.is_static(usual) else usual.type
                result = ir.Op("select", (test, chosen, result), kind)
        return result

    def cast(self, op: ir.Op) -> ir.Expr:
        value, dtype = op.args

        def converted(number: ir.Expr) -> ir.Expr:
            usual = op if number is value else build.cast(number, dtype, rounding=op.option("rounding"))
            return self._by_dtype(dtype, lambda name: self._encoded(number, name, op.option("rounding")), usual)

        return self._by_dtype(dtypes.of(value), lambda name: converted(_decoded(value, name)), converted(value))

    def _encoded(self, value: ir.Expr, name: str, rounding: str | None = None) -> ir.Expr:
        kind = ir.Tile(dtypes.named(name), build.shape_of(value))
        if name in dtypes.INT4:
            return _wrapped(build.cast(build.cast(value, dtypes.INT32), dtypes.named(HOLDERS[name])), name)
        if name == dtypes.FP4:
            return build.op("to_e2m1", (build.cast(value, dtypes.FLOAT32),), kind)
        if rounding and dtypes.always(dtypes.of(value), "float64"):  # a scale has no sign
            value = build.cast(build.elementwise("abs", value), dtypes.FLOAT32, rounding=rounding)
        return build.op("to_e8m0", (build.cast(value, dtypes.FLOAT32), static.const(rounding or "nearest")), kind)

    def _nibble_bitcast(self, op: ir.Op) -> ir.Expr:
        """A signed integer's byte has its sign in the upper half too."""
        value, dtype = op.args
        return self._by_dtype(dtype, lambda name: _wrapped(_viewed(value, dtypes.named(HOLDERS[name])), name), op)

    def _comparison(self, op: ir.Op) -> ir.Expr:
        a, b = op.args
        named = [name for name in dtypes.NARROW if dtypes.always(a, name) or dtypes.always(b, name)]
        if named:
            equal = self.is_dtype(b if dtypes.always(a, named[0]) else a, named[0])
            return equal if op.name == "eq" else build.negate(equal)
        plain = replace(op, name="eq")
        equal = plain
        for name in dtypes.NARROW:
            may_be_confused = any(
                dtypes.may_be(x, name) and dtypes.may_be(y, HOLDERS[name]) for x, y in ((a, b), (b, a))
            )
            tests = [self.is_dtype(each, name) for each in op.args] if may_be_confused else []
            if len(set(tests)) > 1:
                equal = build.elementwise("logical_and", build.elementwise("eq", *tests), equal)
        if equal is plain:
            return op
        return equal if op.name == "eq" else build.negate(equal)


def _viewed(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    return build.op("bitcast", (value, dtype), ir.Tile(dtype, build.shape_of(value)))


def _decoded(value: ir.Expr, name: str) -> ir.Expr:
    if name in dtypes.INT4:
        return _viewed(value, dtypes.named(HOLDERS[name]))
    helper = "from_e2m1" if name == dtypes.FP4 else "from_e8m0"
    return build.op(helper, (value,), ir.Tile(dtypes.FLOAT32, build.shape_of(value)))


def _wrapped(byte: ir.Expr, name: str) -> ir.Expr:
    """A byte's low half, as that 4-bit dtype."""
    low = build.elementwise("and", byte, static.const(15))
    if name == "int4":
        low = build.elementwise("sub", build.elementwise("xor", low, static.const(8)), static.const(8))
    return _viewed(low, dtypes.named(name))


def _unpacked(pairs: ir.Expr, name: str, kind: ir.Type) -> ir.Expr:
    assert isinstance(kind, ir.Tile)
    if name == dtypes.SCALE:
        return _viewed(pairs, dtypes.named(name))
    nibbles = build.op("unpack_nibbles", (pairs,), ir.Tile(_BYTE, kind.shape))
    if name == "int4":
        return _wrapped(build.cast(nibbles, dtypes.named("int8")), name)
    return _viewed(nibbles, dtypes.named(name))
