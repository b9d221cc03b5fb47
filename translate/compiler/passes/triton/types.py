"""Adds the casts that Triton needs to compute in the IR's dtypes, and only those.

Where Triton's versions differ, the code suits all of 3.6 to 3.9.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.triton import constants
from translate.core.resources import rules

_WIDE = ("float32", "float64")
_NARROW_INTEGERS = ("int8", "int16", "uint8", "uint16")
_LITERALS_ARE_32_BIT = (*static.COMPARISONS, "min", "max")
_BLIND_TO_SIGN_OF_ZERO = (*static.COMPARISONS, "exp", "exp2", "cos", "cosh", "abs")


def match_triton_types(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _match)


def _match(node: Any) -> Any:
    if not isinstance(node, ir.Op) or not isinstance(node.type, ir.Tile):
        return node
    if node.name in ("sum", "cumsum", "cumprod", "reduce_max", "reduce_min"):
        return _reduction(node)
    if node.name == "cast" and not node.options:
        return replace(node, args=(_without_cast_back(node.args[0]), node.args[1]))
    if node.name == "where":
        return replace(node, args=(node.args[0], *_operands(node, node.args[1:])), options=())
    if not is_elementwise(node.name) or node.name in ("not", "logical_and", "logical_or"):
        return node
    if node.name == "neg" and dtypes.may_be(node.type.dtype, "bool", *dtypes.FLOATS):
        return ir.Op("negated", node.args, node.type)
    if node.name in _BLIND_TO_SIGN_OF_ZERO:
        node = replace(node, args=tuple(map(_with_plain_minus, node.args)))
    if node.name == "pow" and static.literal(node.args[1]) == 2 and isinstance(node.args[0], ir.Name):
        base = build.cast(node.args[0], node.type.dtype)
        return build.elementwise("mul", base, base)
    return _arithmetic(node, node.type.dtype)


def _with_plain_minus(value: ir.Expr) -> ir.Expr:
    """Writes `-x` again, where only a zero's sign can be wrong and nothing reads that."""
    if not isinstance(value, ir.Op) or value.name not in ("negated", "add", "sub", "mul"):
        return value
    if value.name == "negated" and dtypes.may_be(dtypes.of(value), "bool"):
        return value
    name = "neg" if value.name == "negated" else value.name
    return replace(value, name=name, args=tuple(map(_with_plain_minus, value.args)))


def _arithmetic(node: ir.Op, dtype: ir.Expr) -> ir.Expr:
    """Picks the exact or the approximate form of an op, and casts back what Triton would widen."""
    row = rules("ops")[node.name]
    exact = node.option("exact")
    name = row["triton"].get("exact", node.name) if exact is True else node.name
    if node.option("approximate") and not dtypes.always(dtype, "float64"):
        name = row["triton"].get("approximate", name)
    nan = build.op("support_function", (static.const("tl.PropagateNan.ALL"),), ir.Static())
    args = _operands(node, node.args)
    op = build.op(name, args, node.type, propagate_nan=nan if node.option("propagate_nan") else None)
    if isinstance(exact, ir.Expr):  # the dtype that the quotient ends up in
        op = build.op("divide", (*args, exact), node.type)
    if rules("ops")[name]["triton"].get("wide") or name == "div_exact":
        return _in_wide_float(op)
    if name in ("floordiv", "mod") and dtypes.may_be(dtype, *dtypes.FLOATS):
        return replace(op, name="python_div" if name == "floordiv" else "python_mod")
    has_literal = any(map(static.is_static, op.args))
    widened = {"truediv": dtypes.HALVES, "min": ("bfloat16",), "max": ("bfloat16",)}.get(name, ())
    if name in ("min", "max") and has_literal:
        widened = (*dtypes.HALVES, *_NARROW_INTEGERS)
    return _cast_back(op) if dtypes.may_be(dtype, *widened) else op


def _cast_back(op: ir.Op) -> ir.Expr:
    return build.op("cast", (op, dtypes.of(op)), op.type)


def _without_cast_back(value: ir.Expr) -> ir.Expr:
    """A minimum or maximum has the same value in Triton's wider dtype, so another cast can start from that."""
    match value:
        case ir.Op(name="cast", args=(ir.Op(name="min" | "max") as extreme, dtype), options=()):
            is_exact = all(static.literal(arg) == 0 for arg in extreme.args if static.is_static(arg))
            if is_exact and dtypes.equal(dtype, dtypes.of(extreme)):
                return extreme
    return value


def _operands(op: ir.Op, args: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
    if len(args) != 2:
        return args
    dtype = build.operand_dtype(*args)

    def convert(value: ir.Expr, other: ir.Expr) -> ir.Expr:
        if static.is_static(value):
            return constants.as_operand(value, other, is_read_alone=op.name in _LITERALS_ARE_32_BIT)
        # Triton takes bfloat16 with an integer to float32. Where both dtypes are open, and the one rounding that this
        # skips does not matter, the code is left plain.
        meets_bfloat16 = not static.is_static(other) and dtypes.may_be(dtypes.of(other), "bfloat16")
        is_whole = dtypes.may_be if op.option("exact") else dtypes.always
        is_integer = is_whole(dtypes.of(value), "bool", *dtypes.INTEGERS)
        return build.cast(value, dtype) if meets_bfloat16 and is_integer else value

    return convert(args[0], args[1]), convert(args[1], args[0])


def _in_wide_float(op: ir.Op) -> ir.Expr:
    result = dtypes.to_float(dtypes.of(op))
    is_fixed = not dtypes.may_be(result, "float64") or dtypes.always(result, "float64")
    wide = dtypes.named("float64") if dtypes.always(result, "float64") else dtypes.FLOAT32

    if not is_fixed and f"{op.name}_in_dtype" in rules("ops") and _is_exactly_typed(op.args[0]):
        narrows = dtypes.may_be(result, *dtypes.HALVES)
        if narrows and dtypes.equal(result, dtypes.to_float(dtypes.of(op.args[0]))):
            return build.op(f"{op.name}_in_dtype", op.args, op.type)

    def widen(value: ir.Expr) -> ir.Expr:
        if is_fixed:
            if constants.is_plain_float32(value) and dtypes.always(result, "float32"):
                return value
            if static.is_static(value):
                value = build.cast(value, result)
            return build.cast(value, wide)
        value = build.cast(value, result) if len(op.args) > 1 else value
        return value if dtypes.always(dtypes.of(value), *_WIDE) else build.op("widen", (value,), value.type)

    name = "div_rn" if op.name == "div_exact" and is_fixed and wide == dtypes.FLOAT32 else op.name
    call = replace(op, name=name, args=tuple(map(widen, op.args)))
    return _cast_back(call) if dtypes.may_be(result, *dtypes.HALVES) else call


def _is_exactly_typed(value: ir.Expr) -> bool:
    """Whether Triton is sure to give a tile the IR's dtype. Where two open dtypes met, it may have taken float32."""
    promotions = walk.ops(static.resolve(dtypes.of(value)), "promote")
    return isinstance(value.type, ir.Tile) and all(isinstance(op.args[1].type, ir.Number) for op in promotions)


def _reduction(op: ir.Op) -> ir.Expr:
    dtype = dtypes.of(op)
    value = op.args[0]
    counted = isinstance(value, ir.Op) and value.name == "cast" and value.option("implicit")
    if op.name in ("sum", "cumsum") and (counted or dtypes.may_be(dtype, *_NARROW_INTEGERS)):
        inner = value.args[0] if isinstance(value, ir.Op) and counted else value
        return replace(op, args=(inner,), options=(*op.options, ("dtype", dtype)))
    if op.name.startswith("reduce"):
        if isinstance(value, ir.Op) and counted and not op.option("propagate_nan"):
            op = replace(op, args=value.args[:1])  # tl.max widens whatever is narrow
        return _cast_back(op) if dtypes.may_be(dtype, *dtypes.HALVES, *_NARROW_INTEGERS) else op
    return _cast_back(op) if op.name != "sum" and dtypes.may_be(dtype, "bfloat16") else op
