"""Reads the expressions of device code."""

from functools import partial
from typing import Any, NoReturn

import libcst as cst

from translate.compiler.frontends.errors import NeverCompiles, TooManyLevels, Unsupported
from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.python.evaluator import absence, calls, comparisons, lookup, merging
from translate.compiler.frontends.python.evaluator.frame import Frame, Located
from translate.compiler.frontends.python.evaluator.operands import (
    as_condition,
    as_items,
    as_literal,
    as_operand,
    item_at,
)
from translate.compiler.frontends.python.evaluator.values import Closure, Record, Value, describe, has_type
from translate.compiler.frontends.python.expression_walk import ExpressionWalk, slice_of, string_parts
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def evaluate(frame: Frame, node: cst.BaseExpression) -> Value:
    """A result that is a tuple comes back as its items."""
    value = evaluate_whole(frame, node)
    if isinstance(value, ir.Call | ir.Op) and isinstance(value.type, ir.Tuple):
        with frame.at(node):
            return merging.items_of(frame.hoist(_result_name(value), value))
    return value


def evaluate_whole(frame: Frame, node: cst.BaseExpression) -> Any:
    """May also give a store, or one expression of tuple type."""
    with frame.at(node):
        return WALK.evaluate(frame, node)


def evaluate_literal(frame: Frame, node: cst.BaseExpression) -> Any:
    return as_literal(evaluate(frame, node))


def condition(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    with frame.at(node):
        return as_condition(frame.dialect.as_number(evaluate(frame, node)))


def where_none(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    """The compile-time condition under which an expression gives None, as far as that is followed."""
    if not frame.dialect.has_optional_arguments:
        return static.FALSE
    if isinstance(node, cst.Name):
        return static.TRUE if node.value == "None" else absence.of(frame.env, node.value)
    if isinstance(node, cst.IfExp):
        sides = where_none(frame, node.body), where_none(frame, node.orelse)
        if sides != (static.FALSE, static.FALSE) and static.is_static(test := condition(frame, node.test)):
            return absence.either(test, *sides)
    return static.FALSE


def _result_name(value: ir.Call | ir.Op) -> str:
    function = value.callee if isinstance(value, ir.Call) else value
    name = getattr(function, "name", "call").partition("#")[0]
    return f"{name.strip('_')}_result"


def _starred(frame: Frame, node: cst.BaseExpression) -> tuple[Value, ...]:
    items = evaluate(frame, node)
    if not isinstance(items, tuple):
        raise Unsupported("only a tuple of known length can be unpacked with *")
    return items


def _string(frame: Frame, node: cst.BaseString) -> Value:
    """An f-string becomes a tuple of its text and its values."""
    if isinstance(node, cst.SimpleString):
        return static.const(node.evaluated_value)
    if isinstance(node, cst.ConcatenatedString):
        if whole := node.evaluated_value:
            return static.const(whole)
        return as_items(_string(frame, node.left)) + as_items(_string(frame, node.right))
    return string_parts(cst.ensure_type(node, cst.FormattedString), partial(evaluate, frame))


def _attribute(frame: Frame, node: cst.Attribute) -> Value:
    if not lookup.is_local(frame, node):
        return lookup.outer(frame, node)
    return lookup.attribute_of(frame.dialect, evaluate(frame, node.value), node.attr.value)


def _unary(frame: Frame, name: str, value: Value) -> Value:
    return value if name == "pos" else frame.dialect.apply_operator(name, value)


def _binary(frame: Frame, name: str, left: Value, right: Value) -> Value:
    if name == "add" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    return frame.dialect.apply_operator(name, left, right)


def _subscript(frame: Frame, node: cst.Subscript) -> Value:
    owner = evaluate(frame, node.value)
    parts = [element.slice for element in node.slice]
    if isinstance(owner, ir.Expr) and isinstance(owner.type, ir.Tile):
        return _with_new_axes(frame, owner, parts)
    if isinstance(owner, Record) and owner.main:
        if any(build.shape_of(part) for word, part in owner.items if word != owner.main):
            raise Unsupported(f"{owner.title} that a tile of conditions chose cannot be indexed")
        return owner.with_parts({owner.main: _with_new_axes(frame, build.as_tile(owner.parts[owner.main]), parts)})
    match parts:
        case [cst.Slice() as part] if isinstance(owner, tuple):
            return owner[slice_of(part, partial(evaluate_literal, frame))]
        case [cst.Index(value=index)]:
            return _item(owner, as_operand(evaluate(frame, index)))
    raise Unsupported(f"{describe(owner)} cannot be indexed this way")


def _item(owner: Value, position: ir.Expr) -> Value:
    if isinstance(owner, Record) and (found := owner.item(as_literal(position))):
        return found
    if not isinstance(owner, tuple):
        return item_at(owner, position)
    number = as_literal(position)
    if not isinstance(number, int) or not -len(owner) <= number < len(owner):
        raise Unsupported(f"index {number} is out of range for a tuple of {len(owner)}", "T104")
    return owner[number]


def _with_new_axes(frame: Frame, tile: ir.Expr, parts: list[cst.BaseSlice]) -> ir.Expr:
    """Reads the index as a pattern: `:` for an axis, `.` for all the axes left, and `+` for a new one."""

    def mark(part: cst.BaseSlice) -> str:
        if isinstance(part, cst.Slice) and not (part.lower or part.upper or part.step):
            return ":"
        if isinstance(part, cst.Index) and isinstance(part.value, cst.Ellipsis):
            return "."
        if isinstance(part, cst.Index) and evaluate(frame, part.value) in (static.NONE, Symbol("numpy.newaxis")):
            return "+"
        raise Unsupported("a tile can be indexed with `:`, `...` and `None` alone", "T104")

    pattern = "".join(map(mark, parts))
    if "." not in pattern:
        pattern = pattern.rstrip(":") if build.shape_of(tile) else pattern.replace(":", "")
    unnamed = len(build.shape_of(tile)) - pattern.count(":")
    if unnamed < 0:
        raise Unsupported("the tile has fewer axes than this index", "T104")
    pattern = pattern.replace(".", ":" * unnamed)
    return build.expand(tile, [axis for axis, each in enumerate(pattern) if each == "+"])


def _comparison(frame: Frame, node: cst.Comparison) -> Value:
    match node.comparisons:
        case [cst.ComparisonTarget(cst.Is() | cst.Equal() | cst.IsNot() | cst.NotEqual() as test, cst.Name("None"))]:
            if (is_none := where_none(frame, node.left)) != static.FALSE:
                return is_none if isinstance(test, cst.Is | cst.Equal) else build.negate(is_none)
    results: list[ir.Expr] = []
    left = evaluate(frame, node.left)
    for target in node.comparisons:
        if results and walk.has_effects(left):
            raise Unsupported("assign the middle of a chained comparison to a variable first")
        right = evaluate(frame, target.comparator)
        results.append(comparisons.compare(frame.dialect, target.operator, left, right))
        left = right
    return comparisons.join("logical_and", results)


def _logical_operand(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    with frame.at(node):
        return frame.dialect.logical_operand(evaluate(frame, node))


def _boolean(frame: Frame, node: cst.BooleanOperation) -> Value:
    is_and = isinstance(node.operator, cst.And)
    left = _logical_operand(frame, node.left)
    if isinstance(left, ir.Const):
        is_decided = bool(left.value) != is_and
        return left if is_decided else _logical_operand(frame, node.right)
    with frame.lazily(left if is_and else build.negate(left)):
        right = _logical_operand(frame, node.right)
    if build.shape_of(right) and static.is_static(left):
        decided = build.full(build.shape_of(right), static.const(not is_and), dtypes.BOOL)
        return merging.select(left, *((right, decided) if is_and else (decided, right)))
    if static.is_static(left) or build.shape_of(left) or build.shape_of(right) or not _may_fault(right):
        return build.elementwise("logical_and" if is_and else "logical_or", left, right)
    if is_and:
        return merging.select(left, right, static.FALSE)
    return merging.select(left, static.TRUE, right)


def _may_fault(value: ir.Expr) -> bool:
    """Whether it matters that the value is evaluated only where Python would."""
    divisions = walk.ops(value, "floordiv", "mod", "cdiv", "trunc_div", "trunc_mod")
    return bool(walk.has_effects(value) or walk.find(value, ir.Load) or divisions)


def _conditional(frame: Frame, node: cst.IfExp) -> Value:
    test = condition(frame, node.test)
    # A named constant stays in the output as a choice, unless it has to end a recursion.
    names_a_constant = not isinstance(test, ir.Const) and static.literal(test) is not None
    known = frame.decide(test) if frame.context.is_recursing or not names_a_constant else None
    if known is not None:
        return evaluate(frame, node.body if known else node.orelse)

    sides: list[Value] = []
    try:
        with frame.lazily(test):
            sides.append(evaluate(frame, node.body))
        with frame.lazily(build.negate(test)):
            sides.append(evaluate(frame, node.orelse))
    except Located as error:
        is_too_deep = isinstance(error.cause, TooManyLevels) and not frame.lazy and not frame.is_kernel
        if not (static.is_static(test) and (is_too_deep or isinstance(error.cause, NeverCompiles))):
            raise
        # One side recurses too deep or never compiles, so it has to be the other.
        frame.require(test if sides else build.negate(test), error.cause.message)
        return sides[0] if sides else evaluate(frame, node.orelse)
    if static.is_static(test) and all(has_type(frame.dialect.as_number(side), ir.Number) for side in sides):
        sides = [frame.dialect.as_number(side) for side in sides]
    return merging.select(test, *sides)


def _call(frame: Frame, node: cst.Call) -> Any:
    callee = evaluate(frame, node.func)
    if any(arg.star == "**" for arg in node.args):
        raise Unsupported("arguments cannot be unpacked with ** in a kernel", "T104")
    positional_first = sorted(node.args, key=lambda arg: arg.keyword is not None)  # as Python evaluates them
    argument = _helper_argument if isinstance(callee, Definition | Closure) else evaluate
    args, keywords = arguments.evaluate(positional_first, partial(argument, frame), partial(_starred, frame))
    for arg in node.args if isinstance(callee, Symbol) else ():
        if arg.keyword and arg.keyword.value in frame.dialect.optional_keywords and isinstance(arg.value, cst.Name):
            value, is_none = keywords[arg.keyword.value], where_none(frame, arg.value)
            if has_type(value, ir.Tile) and not isinstance(is_none, ir.Const):
                keywords[arg.keyword.value] = merging.select(is_none, static.NONE, value)
    return calls.call(frame, callee, args, keywords)


def _helper_argument(frame: Frame, node: cst.BaseExpression) -> Value:
    value, is_none = evaluate(frame, node), where_none(frame, node)
    return value if isinstance(is_none, ir.Const) else absence.MaybeNone(value, is_none)


def _lambda(frame: Frame, node: cst.Lambda) -> Value:
    return Closure(Definition(frame.source, node), "", frame)


def _refuse(frame: Frame, node: cst.BaseExpression) -> NoReturn:
    raise Unsupported(f"this kind of expression ({type(node).__name__}) cannot be translated")


WALK: ExpressionWalk[Frame] = ExpressionWalk(
    operand=evaluate,
    item=evaluate,
    starred=_starred,
    unary=_unary,
    binary=_binary,
    has_matmul=True,
    name=lookup.look_up,
    attribute=_attribute,
    subscript=_subscript,
    comparison=_comparison,
    boolean=_boolean,
    conditional=_conditional,
    call=_call,
    function=_lambda,
    string=_string,
    refuse=_refuse,
)
