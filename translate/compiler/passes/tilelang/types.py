"""Adds the conversions that TileLang needs to compute in the IR's dtypes.

Between two values its promotion agrees with the IR's. A plain number, though, is an int32 or a float32 to it.
"""

import math
from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.tilelang.ops import is_integer_to_half, widened
from translate.compiler.passes.tilelang.wrapping import keeps_high_bits, wrap
from translate.core.resources import rules

_LOGICAL = {"and": "logical_and", "or": "logical_or", "invert": "not"}
_EXACT_EVERYWHERE = 127  # up to here every dtype has room for a number


def match_types(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _match)


def _match(node: Any) -> Any:
    if not isinstance(node, ir.Op):
        return node
    if node.name == "partial":
        return node.args[0]
    if static.is_static(node):
        return _on_constants(node)
    if node.name == "full":
        return _converted(*node.args[1:])
    if node.name == "cast" and node.option("wrapping"):
        return wrap(_cast(*node.args))
    if node.name == "cast" and keeps_high_bits(node.args[0]):
        node = replace(node, args=(wrap(node.args[0]), node.args[1]))
    if node.name == "cast":
        return replace(node, name="cast_to_zero", options=()) if node.option("rounding") else _cast(*node.args)
    if node.name == "select" and not static.is_static(node.args[0]):
        return replace(node, name="where")
    if node.name == "where":
        return replace(node, args=(node.args[0], *_operands("where", node.args[1:], dtypes.of(node))))
    return _arithmetic(node) if is_elementwise(node.name) else node


def _on_constants(op: ir.Op) -> ir.Expr:
    if op.name == "fill" and buffers.is_op(op.args[0], "number", "convert") and _is_zero(op.args[0]):
        return build.op("clear", op.args[1:], op.type)
    if op.name != "cdiv":
        return op
    return build.cdiv_by_floor(*op.args)


def _is_zero(number: ir.Expr) -> bool:
    assert isinstance(number, ir.Op)
    return isinstance(number.args[0], ir.Const) and repr(number.args[0].value) in ("0", "0.0", "False")


def _plain(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    """A Python number that stands for a value of this dtype."""
    return build.op("number", (value,), ir.Tile(dtype))


def _representable(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    """nvcc makes infinity of a float32 literal that is both subnormal and inexact."""
    if value.type != ir.Number("float") or not dtypes.always(dtype, "float32") or buffers.is_op(value, "to_float32"):
        return value
    number = static.literal(value)
    if number is None:
        return build.op("to_float32", (value,), value.type)
    return static.const(static.to_float32(number)) if 0 < abs(number) < static.LEAST_NORMAL else value


def _number(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    """A compile-time number as a value of this dtype, in the shortest form that keeps its value."""
    value = _representable(value, dtype)
    number = static.literal(value)
    kind = ir.Tile(dtype)
    if isinstance(value, ir.Const) and dtypes.always(dtype, "bool"):
        return _plain(static.const(bool(number)), dtype)
    if dtypes.always(dtype, "int32") and value.type == ir.Number("int") and -(2**31) <= (number or 0) < 2**31:
        return _plain(value, dtype)
    if number is not None and math.isinf(number) and dtypes.always(dtype, "float32"):
        infinity = build.op("infinity", (dtype,), kind)
        return infinity if number > 0 else ir.Op("neg", (infinity,), kind)
    if isinstance(value, ir.Const) and dtypes.always(dtype, "float32") and abs(number) < 2**127:
        return _plain(static.const(float(number)), dtype)
    lowest = 0 if dtypes.always(dtype, *dtypes.UNSIGNED) else -_EXACT_EVERYWHERE
    # TileLang would fold a fraction into a wider dtype without rounding it first.
    is_exact = number is not None and (number % 0.5 == 0 or not dtypes.may_be(dtype, *dtypes.HALVES, *dtypes.FP8))
    is_small = is_exact and lowest <= number <= _EXACT_EVERYWHERE
    has_room = number is None and dtypes.always(dtype, "int32", "int64", "float32", "float64")
    return build.op("convert" if is_small or has_room else "constant", (value, dtype), kind)


def _cast(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    source = dtypes.of(value)
    if dtypes.equal(source, dtype):
        return value
    if dtypes.always(dtype, "bool"):
        return _arithmetic(ir.Op("ne", (value, static.ZERO), ir.Tile(dtype)))
    if dtypes.always(source, "bool"):  # CUDA has no long vectors of booleans
        return ir.Op("where", (value, _number(static.ONE, dtype), _number(static.ZERO, dtype)), ir.Tile(dtype))
    number = static.literal(value.args[0]) if isinstance(value, ir.Op) and value.name == "convert" else None
    if number and number < 0 and dtypes.always(source, *dtypes.SIGNED) and dtypes.may_be(dtype, *dtypes.UNSIGNED):
        return build.op("constant", (static.const(int(number)), dtype), ir.Tile(dtype))  # TileLang would not wrap it
    may_round_integer = dtypes.may_be(source, *dtypes.INTEGERS) and dtypes.may_be(dtype, *dtypes.HALVES, *dtypes.FP8)
    is_fp8 = dtypes.always(source, *dtypes.FP8) or dtypes.always(dtype, *dtypes.FP8)
    has_float32 = dtypes.always(source, "float32") or dtypes.always(dtype, "float32")
    if may_round_integer or (is_fp8 and not has_float32):
        return build.op("convert_any", (value, dtype), ir.Tile(dtype))
    return build.op("convert", (value, dtype), ir.Tile(dtype))


def _converted(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    if not static.is_static(value):
        return _cast(value, dtype)
    is_inexact = isinstance(value, ir.Const) and 0 < abs(static.to_float32(value.value) - value.value) < math.inf
    if is_inexact and dtypes.always(dtype, "float32"):  # TileLang would fold it into a float64 without rounding it
        value = build.op("to_float32", (value,), value.type)
    return _number(value, dtype)


def _operands(name: str, args: tuple[ir.Expr, ...], dtype: ir.Expr) -> tuple[ir.Expr, ...]:
    has_value = not all(map(static.is_static, args))

    def convert(value: ir.Expr) -> ir.Expr:
        if not static.is_static(value):
            is_converted = dtypes.always(dtypes.of(value), "bool") or is_integer_to_half(dtypes.of(value), dtype)
            return _cast(value, dtype) if is_converted else value
        value = _representable(value, dtype)
        number = static.literal(value)
        is_whole = value.type in (ir.Number("int"), ir.Number("bool"))
        is_small = number is not None and abs(number) <= _EXACT_EVERYWHERE
        if has_value and dtypes.always(dtype, "float32") and abs(number or 0) < 2**127:
            is_float = any(dtypes.always(dtypes.of(arg), "float32") for arg in args if not static.is_static(arg))
            return value if is_float or value.type == ir.Number("float") else _number(value, dtype)
        if has_value and is_whole and is_small and name in static.COMPARISONS:
            return value
        if has_value and is_whole and dtypes.always(dtype, "int32", "int64") and abs(number or 0) < 2**31:
            return value
        is_adopted = is_whole and is_small and dtypes.always(dtype, "int32", "int64", *dtypes.FLOATS)
        return value if has_value and is_adopted else _number(value, dtype)

    return tuple(map(convert, args))


def _arithmetic(op: ir.Op) -> ir.Expr:
    name = op.name
    dtype = build.operand_dtype(*op.args)
    if name in _LOGICAL.values() or (name in _LOGICAL and dtypes.always(dtype, "bool")):
        name = _LOGICAL.get(name, name)
        if name == "logical_and" and op.args[0] == _plain(static.TRUE, dtype) and not static.is_static(op.args[1]):
            return op.args[1]
        # TileLang lets no macro be called from inside `and` or `or`.
        return replace(op, name=name.removeprefix("logical_") if walk.find(op.args[1:], ir.Call) else name)
    if name == "invert" and dtypes.may_be(dtype, "bool"):
        is_flag = build.elementwise("eq", dtype, dtypes.BOOL)
        return ir.Op("select", (is_flag, ir.Op("not", op.args, op.type), _plain_arithmetic(op, dtype)), op.type)
    if name == "neg" and dtypes.always(dtype, *dtypes.UNSIGNED):
        return _arithmetic(replace(op, name="sub", args=(static.ZERO, *op.args)))
    if name == "neg" and dtypes.may_be(dtype, "bool", *dtypes.UNSIGNED):
        negated = ir.Op("negated", op.args, op.type)
        return wrap(negated) if op.option("wrapping") else negated
    if name == "pow" and static.literal(op.args[1]) == 2:
        return ir.Op("mul", (_cast(op.args[0], dtype),) * 2, op.type)
    if name in ("truediv", "fast_divide"):
        return _quotient(op)
    if name in ("pow", "isnan") or rules("ops")[name]["result"] == "float":
        return _in_wide_float(op, dtypes.to_float(dtype))
    return _plain_arithmetic(op, dtype)


def _plain_arithmetic(op: ir.Op, dtype: ir.Expr) -> ir.Expr:
    """An op that is computed in its operands' own dtype."""
    name = op.name
    args = _operands(name, op.args, dtype)
    if name == "ne" and dtypes.may_be(dtype, *dtypes.HALVES):  # TileLang's is false for a NaN of 16 bits
        is_equal = ir.Op("unproved", (ir.Op("eq", args, op.type),), op.type)
        return ir.Op("not", (is_equal,), op.type)
    if op.option("wrapping") and name != "cdiv":
        return wrap(ir.Op(name, args, op.type))
    if dtypes.may_be(dtype, *dtypes.FLOATS) and (name in ("floordiv", "mod") or op.option("propagate_nan")):
        name = {"floordiv": "python_div", "mod": "python_mod"}.get(name, f"{name}_with_nan")
        args = tuple(_converted(arg, dtype) for arg in op.args)
    return ir.Op(name, args, op.type)


def _quotient(op: ir.Op) -> ir.Expr:
    dtype = dtypes.of(op)
    a, b = _operands("truediv", op.args, dtype)
    if not any(dtypes.always(dtypes.of(arg), *dtypes.FLOATS) for arg in (a, b)):
        a = _converted(a, dtype)
    if op.option("approximate") and dtypes.always(dtype, "float32") and dtypes.always(dtypes.of(b), "float32"):
        dividend_lanes = set(walk.walk(a)).intersection(buffers.lanes(8))
        divisor_lanes = set(walk.walk(b)).intersection(buffers.lanes(8))
        is_shared = len(divisor_lanes) < max(len(dividend_lanes), 1)  # one reciprocal serves many elements
        if is_shared and not static.is_static(b):
            return ir.Op("mul", (a, ir.Op("truediv", (static.const(1.0), b), op.type)), op.type)
    return ir.Op(op.name, (a, b), op.type)


def _in_wide_float(op: ir.Op, dtype: ir.Expr) -> ir.Expr:
    wide = widened(dtype)
    args = tuple(_cast(_converted(arg, dtype), wide) for arg in op.args)
    if op.name == "isnan":
        return ir.Op(op.name, args, op.type)
    is_fast = op.name == "exp" and op.option("approximate") and dtypes.always(wide, "float32")
    return _cast(ir.Op("fast_exp" if is_fast else op.name, args, ir.Tile(wide)), dtypes.of(op))
