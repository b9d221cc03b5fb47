"""Compares values."""

from collections.abc import Sequence

import libcst as cst

from translate.compiler.frontends.cutile import api_math
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.constants import OPERATORS
from translate.compiler.frontends.python.evaluator.operands import as_dtype, as_expression, as_items
from translate.compiler.frontends.python.evaluator.values import HostValue, Member, Value, describe
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir


def _join_all(name: str, conditions: Sequence[ir.Expr]) -> ir.Expr:
    result = conditions[0] if conditions else static.const(name == "logical_and")
    for condition in conditions[1:]:
        result = static.fold(build.elementwise(name, result, condition))
    return result


def _compare(operator: cst.BaseCompOp, left: Value, right: Value) -> ir.Expr:
    if isinstance(operator, cst.In | cst.NotIn):
        found = _join_all("logical_or", [_compare(cst.Equal(), left, item) for item in as_items(right)])
        return found if isinstance(operator, cst.In) else build.negate(found)
    if isinstance(operator, cst.Equal | cst.Is | cst.NotEqual | cst.IsNot) and (_member(left) or _member(right)):
        a, b = (static.const(name) if (name := _member(side)) else as_expression(side) for side in (left, right))
        same = static.fold(build.elementwise("eq", a, b))
        return same if isinstance(operator, cst.Equal | cst.Is) else build.negate(same)
    if isinstance(operator, cst.NotEqual | cst.IsNot) and not _are_numbers(left, right):
        return build.negate(_compare(cst.Equal(), left, right))
    if _are_numbers(left, right):
        name = {cst.Is: "eq", cst.IsNot: "ne"}.get(type(operator)) or OPERATORS[type(operator)]
        return api_math.apply(name, left, right)
    if not isinstance(operator, cst.Equal | cst.Is):
        raise Unsupported(f"{describe(left)} and {describe(right)} have no order", "T104")
    if static.NONE in (left, right):
        other = right if left == static.NONE else left
        if isinstance(other, HostValue) or (isinstance(other, ir.Name) and not isinstance(other.type, ir.Tile)):
            return build.op("is_none", (as_expression(other),), ir.Number("bool"))
        return static.const(other == static.NONE)
    if isinstance(left, tuple) and isinstance(right, tuple):
        pairs = [_compare(operator, a, b) for a, b in zip(left, right, strict=False)]
        return _join_all("logical_and", pairs) if len(left) == len(right) else static.FALSE
    read = as_dtype if any(_is(value, ir.DType) for value in (left, right)) else as_expression
    return static.fold(build.elementwise("eq", read(left), read(right)))


def _member(value: Value) -> str:
    """The name of an enumeration's member, which is what it is compared by."""
    known = static.literal(value) if isinstance(value, ir.Expr) else None
    return known.name if isinstance(known, Member) else ""


def _is(value: Value, *kinds: type) -> bool:
    return isinstance(value, ir.Expr) and isinstance(value.type, kinds)


def _are_numbers(*values: Value) -> bool:
    return not any(isinstance(value, tuple) or _is(value, ir.DType, ir.Static) for value in values)
