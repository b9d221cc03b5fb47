"""TileLang's rules for the expression walk."""

import textwrap
from functools import partial, reduce
from typing import NoReturn

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.expression_walk import ExpressionWalk, string_parts
from translate.compiler.frontends.tilelang import (
    api,
    arithmetic,
    calls,
    lookup,
)
from translate.compiler.frontends.tilelang.attributes import attribute
from translate.compiler.frontends.tilelang.frame import Frame, Reported
from translate.compiler.frontends.tilelang.operators import binary, by_host, compare, logical, unary
from translate.compiler.frontends.tilelang.subscripts import subscript
from translate.compiler.frontends.tilelang.values import (
    Function,
    Host,
    Unusable,
    Value,
    as_dtype,
    as_number,
    is_dtype,
    is_number,
    meaning_of,
)
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir


def operand(frame: Frame, node: cst.BaseExpression) -> Value:
    """Reads an element of a buffer, which `Frame.evaluate` leaves unread."""
    return api.operand(frame.w, WALK.evaluate(frame, node))


def operand_if(frame: Frame, node: cst.BaseExpression, test: ir.Expr) -> Value:
    """An operand that counts only where a test holds."""
    with frame.w.given(test):
        return operand(frame, node)


def condition(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    value = operand(frame, node)
    if not is_number(value):
        value = meaning_of(value)
        return static.const(bool(value.value if isinstance(value, ir.Const) else value))
    test = arithmetic.condition(value)
    return frame.reading.assumption(test) if static.is_static(test) else test


def _item(frame: Frame, node: cst.BaseExpression) -> Value:
    try:
        return WALK.evaluate(frame, node)
    except Unsupported as error:
        if frame.on_host:  # the rest of a shape is still worth having
            return Unusable(error)
        raise


def _comparison(frame: Frame, node: cst.Comparison) -> Value:
    sides = [operand(frame, node.left), *(operand(frame, each.comparator) for each in node.comparisons)]
    links = zip(node.comparisons, sides, sides[1:], strict=False)
    tests = (compare(frame, link.operator, left, right) for link, left, right in links)
    return reduce(partial(logical, "and"), tests)


def _boolean(frame: Frame, node: cst.BooleanOperation) -> Value:
    name = "and" if isinstance(node.operator, cst.And) else "or"
    left = condition(frame, node.left)
    if isinstance(left, ir.Const):
        is_decided = bool(left.value) == (name == "or")
        return WALK.evaluate(frame, node.left if is_decided else node.right)
    right = operand_if(frame, node.right, left if name == "and" else build.negate(left))
    if not is_number(right):
        return by_host(frame, operand(frame, node.left), name, right)
    if static.is_static(left) and getattr(as_number(right).type, "kind", "") in ("int", "float"):  # `size or 64`
        return arithmetic.choose(left, right, left) if name == "and" else arithmetic.choose(left, left, right)
    return logical(name, left, arithmetic.condition(right))


def _conditional(frame: Frame, node: cst.IfExp) -> Value:
    test = condition(frame, node.test)
    if isinstance(test, ir.Const):
        return WALK.evaluate(frame, node.body if test.value else node.orelse)
    sides = (node.body, test), (node.orelse, build.negate(test))
    if not static.is_static(test):
        return arithmetic.choose(test, *(operand_if(frame, *side) for side in sides))
    first = len(frame.w.block)
    try:
        a, b = (operand_if(frame, *side) for side in sides)
        is_plain = len(frame.w.block) == first
        if is_plain and is_number(a) and is_number(b):
            return arithmetic.choose(test, a, b)
        if is_plain and all(is_dtype(meaning_of(each)) or isinstance(each, Host) for each in (a, b)):
            return static.choose(test, as_dtype(a), as_dtype(b))
    except (Unsupported, Reported):
        pass  # the other side may serve
    del frame.w.block[first:]
    return WALK.evaluate(frame, node.body if frame.reading.decide(test) else node.orelse)


def _string(frame: Frame, node: cst.ConcatenatedString | cst.FormattedString) -> Value:
    """An f-string names a dtype, as a rule."""
    if isinstance(node, cst.ConcatenatedString):
        if node.evaluated_value is None:
            _refuse(frame, node)
        return static.const(node.evaluated_value)
    parts = string_parts(node, partial(operand, frame))
    if all(isinstance(meaning_of(part), ir.Const) for part in parts):
        return static.const("".join(str(meaning_of(part).value) for part in parts))
    return calls.on_host(frame, f'"".join(map(str, {frame.w.parameters.text(parts)}))')


def _lambda(frame: Frame, node: cst.Lambda) -> Value:
    return Function(frame.source, node, frame)


def _refuse(frame: Frame, node: cst.BaseExpression) -> NoReturn:
    raise Unsupported(f"`{textwrap.shorten(frame.source.code(node), 60)}` cannot be translated in a kernel")


WALK: ExpressionWalk[Frame] = ExpressionWalk(
    operand=operand,
    item=_item,
    starred=Frame.evaluate_items,
    unary=unary,
    binary=binary,
    has_matmul=False,
    name=lookup.look_up,
    attribute=attribute,
    subscript=subscript,
    comparison=_comparison,
    boolean=_boolean,
    conditional=_conditional,
    call=calls.call,
    function=_lambda,
    string=_string,
    refuse=_refuse,
)
