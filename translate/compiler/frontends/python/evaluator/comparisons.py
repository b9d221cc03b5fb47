"""Compares values. The dialect compares numbers, and the rest is compared as Python would."""

from collections.abc import Sequence

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.constants import OPERATORS
from translate.compiler.frontends.python.evaluator.dialect import Dialect
from translate.compiler.frontends.python.evaluator.operands import as_dtype, as_expression, as_items
from translate.compiler.frontends.python.evaluator.values import HostValue, Member, Value, describe, has_type
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir


def compare(dialect: Dialect, operator: cst.BaseCompOp, left: Value, right: Value) -> ir.Expr:
    if isinstance(operator, cst.In | cst.NotIn):
        matches = [compare(dialect, cst.Equal(), left, item) for item in as_items(right)]
        found = join("logical_or", matches)
        return found if isinstance(operator, cst.In) else build.negate(found)

    is_equal = isinstance(operator, cst.Equal | cst.Is)
    is_unequal = isinstance(operator, cst.NotEqual | cst.IsNot)
    if isinstance(operator, cst.Is | cst.IsNot) and dialect.has_optional_arguments and _is_run_time(left, right):
        return static.const(is_unequal)
    if (is_equal or is_unequal) and (_member_name(left) or _member_name(right)):
        same = static.fold(build.elementwise("eq", _by_name(left), _by_name(right)))
    elif _is_number(left) and _is_number(right):
        name = {cst.Is: "eq", cst.IsNot: "ne"}.get(type(operator)) or OPERATORS[type(operator)]
        return as_expression(dialect.apply_operator(name, left, right))
    elif is_equal or is_unequal:
        same = _equal(dialect, left, right)
    else:
        raise Unsupported(f"{describe(left)} and {describe(right)} have no order", "T104")
    return same if is_equal else build.negate(same)


def join(name: str, conditions: Sequence[ir.Expr]) -> ir.Expr:
    """All the conditions, joined by "logical_and" or by "logical_or"."""
    if not conditions:
        return static.const(name == "logical_and")
    result = conditions[0]
    for condition in conditions[1:]:
        result = static.fold(build.elementwise(name, result, condition))
    return result


def _equal(dialect: Dialect, left: Value, right: Value) -> ir.Expr:
    """For two values that are not both numbers."""
    if static.NONE in (left, right):
        value = right if left == static.NONE else left
        is_followed = dialect.has_optional_arguments and isinstance(value, ir.Name)  # its condition would be known
        return static.FALSE if is_followed else _is_none(value)
    if isinstance(left, tuple) and isinstance(right, tuple):
        pairs = [compare(dialect, cst.Equal(), a, b) for a, b in zip(left, right, strict=False)]
        return join("logical_and", pairs) if len(left) == len(right) else static.FALSE
    read = as_dtype if has_type(left, ir.DType) or has_type(right, ir.DType) else as_expression
    return static.fold(build.elementwise("eq", read(left), read(right)))


def _is_none(value: Value) -> ir.Expr:
    is_passed_in = isinstance(value, HostValue | ir.Name) and not has_type(value, ir.Tile)
    if is_passed_in:
        return build.op("is_none", (as_expression(value),), ir.Number("bool"))
    return static.const(value == static.NONE)


def _is_run_time(*values: Value) -> bool:
    return any(has_type(value, ir.Tile) for value in values)


def _member_name(value: Value) -> str:
    known = static.literal(value) if isinstance(value, ir.Expr) else None
    return known.name if isinstance(known, Member) else ""


def _by_name(value: Value) -> ir.Expr:
    """An enumeration's member is compared by its name."""
    name = _member_name(value)
    return static.const(name) if name else as_expression(value)


def _is_number(value: Value) -> bool:
    return not (isinstance(value, tuple) or has_type(value, ir.DType, ir.Static))
