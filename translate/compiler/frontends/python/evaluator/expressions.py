"""Reads the expressions of device code."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from translate.compiler.frontends.cutile import api, api_math, api_reductions
from translate.compiler.frontends.errors import TooManyLevels, Unsupported
from translate.compiler.frontends.python.constants import KEYWORDS, OPERATORS
from translate.compiler.frontends.python.evaluator import lookup, merging
from translate.compiler.frontends.python.evaluator.comparisons import _compare, _is, _join_all
from translate.compiler.frontends.python.evaluator.frame import Frame, Located
from translate.compiler.frontends.python.evaluator.operands import (
    as_dtype,
    as_items,
    as_literal,
    as_operand,
    subscript,
)
from translate.compiler.frontends.python.evaluator.values import (
    Closure,
    HostValue,
    Method,
    Value,
    describe,
    toolkit_name,
)
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def evaluate(frame: Frame, node: cst.BaseExpression) -> Value:
    """A result that is a tuple comes back as its items."""
    value = evaluate_whole(frame, node)
    if isinstance(value, ir.Call | ir.Op) and isinstance(value.type, ir.Tuple):
        wish = getattr(getattr(value, "callee", value), "name", "call").split("#")[0].strip("_")
        with frame.at(node):
            return merging.items_of(frame.hoist(f"{wish}_result", value))
    return value


def evaluate_whole(frame: Frame, node: cst.BaseExpression) -> Any:
    """May also give a store, or one expression of tuple type."""
    with frame.at(node):
        return _evaluate(frame, node)


def _evaluate(frame: Frame, node: cst.BaseExpression) -> Any:
    match node:
        case cst.Integer() | cst.Float() | cst.SimpleString():
            return static.const(node.evaluated_value)
        case cst.ConcatenatedString() | cst.FormattedString():
            return _text(frame, node)
        case cst.Name(value=keyword) if keyword in KEYWORDS:
            return static.const(KEYWORDS[keyword])
        case cst.Name() | cst.Attribute() if not lookup.is_local(frame, node):
            return lookup.outer(frame, node)
        case cst.Name():
            return lookup.local(frame, node.value)
        case cst.Attribute():
            return lookup.attribute(evaluate(frame, node.value), node.attr.value)
        case cst.Tuple() | cst.List():
            return _spread(frame, [(e.value, isinstance(e, cst.StarredElement)) for e in node.elements])
        case cst.Subscript():
            return _subscript(frame, evaluate(frame, node.value), [element.slice for element in node.slice])
        case cst.UnaryOperation():
            value = evaluate(frame, node.expression)
            if isinstance(node.operator, cst.Plus):
                return value
            return api_math.apply(OPERATORS[type(node.operator)], value)
        case cst.BinaryOperation():
            return binary(type(node.operator), evaluate(frame, node.left), evaluate(frame, node.right))
        case cst.Comparison():
            return _comparison(frame, node)
        case cst.BooleanOperation():
            return _boolean(frame, node)
        case cst.IfExp():
            return _conditional(frame, node)
        case cst.Call():
            return _call(frame, node)
        case cst.Lambda():
            return Closure(Definition(frame.source, node), "", frame)
    raise Unsupported(f"this kind of expression ({type(node).__name__}) cannot be translated")


def _text(frame: Frame, node: cst.BaseString) -> Value:
    """An f-string becomes a tuple of its text and its values."""
    if isinstance(node, cst.ConcatenatedString):
        if whole := node.evaluated_value:
            return static.const(whole)
        return (*as_items(_text(frame, node.left)), *as_items(_text(frame, node.right)))
    if isinstance(node, cst.SimpleString):
        return static.const(node.evaluated_value)
    parts = cst.ensure_type(node, cst.FormattedString).parts
    return tuple(
        evaluate(frame, part.expression)
        if isinstance(part, cst.FormattedStringExpression)
        else static.const(cst.ensure_type(part, cst.FormattedStringText).value)
        for part in parts
    )


def _spread(frame: Frame, nodes: Sequence[tuple[cst.BaseExpression, bool]]) -> tuple[Value, ...]:
    values: list[Value] = []
    for node, starred in nodes:
        value = evaluate(frame, node)
        if starred and not isinstance(value, tuple):
            raise Unsupported("only a tuple of known length can be unpacked with *")
        values.extend(value if starred and isinstance(value, tuple) else [value])
    return tuple(values)


def binary(operator: type, left: Value, right: Value) -> Value:
    if operator is cst.MatrixMultiply:
        return api_math.matmul(left, right)
    if operator is cst.Add and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    return api_math.apply(OPERATORS[operator], left, right)


def _subscript(frame: Frame, owner: Value, slices: list[cst.BaseSlice]) -> Value:
    if isinstance(owner, ir.Expr) and isinstance(owner.type, ir.Tile):
        return _new_axes(frame, owner, slices)
    if len(slices) == 1 and isinstance(slices[0], cst.Slice) and isinstance(owner, tuple):
        bounds = (slices[0].lower, slices[0].upper, slices[0].step)
        low, high, step = (as_literal(evaluate(frame, bound)) if bound else None for bound in bounds)
        return owner[low:high:step]
    if len(slices) != 1 or not isinstance(slices[0], cst.Index):
        raise Unsupported(f"{describe(owner)} cannot be indexed this way")
    position = as_operand(evaluate(frame, slices[0].value))
    if not isinstance(owner, tuple):
        return subscript(owner, position)
    number = as_literal(position)
    if not isinstance(number, int) or not -len(owner) <= number < len(owner):
        raise Unsupported(f"index {number} is out of range for a tuple of {len(owner)}", "T104")
    return owner[number]


def _new_axes(frame: Frame, tile: ir.Expr, slices: list[cst.BaseSlice]) -> Value:
    def marker(part: cst.BaseSlice) -> str:
        if isinstance(part, cst.Slice) and not (part.lower or part.upper or part.step):
            return ":"
        if isinstance(part, cst.Index) and isinstance(part.value, cst.Ellipsis):
            return "."
        if isinstance(part, cst.Index) and evaluate(frame, part.value) in (static.NONE, Symbol("numpy.newaxis")):
            return "+"
        raise Unsupported("a tile can be indexed with `:`, `...` and `None` alone", "T104")

    markers = "".join(map(marker, slices))
    unnamed = len(build.shape_of(tile)) - markers.count(":")
    if unnamed < 0:
        raise Unsupported("the tile has fewer axes than this index", "T104")
    return build.expand(tile, [axis for axis, mark in enumerate(markers.replace(".", ":" * unnamed)) if mark == "+"])


def _comparison(frame: Frame, node: cst.Comparison) -> Value:
    left, results = evaluate(frame, node.left), list[ir.Expr]()
    for target in node.comparisons:
        if results and walk.has_effects(left):
            raise Unsupported("assign the middle of a chained comparison to a variable first")
        right = evaluate(frame, target.comparator)
        results.append(_compare(target.operator, left, right))
        left = right
    return _join_all("logical_and", results)


def condition(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    with frame.at(node):
        value = evaluate(frame, node)
        if isinstance(value, ir.Const):
            return static.const(bool(value.value))
        test = as_operand(value)
        if build.shape_of(test):
            raise Unsupported("a condition must be a scalar, not a tile", "T104")
        if static.is_static(test) or dtypes.always(dtypes.of(test), "bool"):
            return test
        return build.elementwise("ne", test, static.ZERO)


def _truth(frame: Frame, node: cst.BaseExpression) -> ir.Expr:
    test = condition(frame, node)
    if test.type == ir.Number("bool") or not static.is_static(test):
        return test
    return build.elementwise("ne", test, static.ZERO)


def _boolean(frame: Frame, node: cst.BooleanOperation) -> Value:
    """Unlike Python's, cuTile's `and` and `or` always give a boolean."""
    is_and, left = isinstance(node.operator, cst.And), _truth(frame, node.left)
    if isinstance(left, ir.Const):
        return _truth(frame, node.right) if left.value == is_and else left
    with frame.lazily():
        right = _truth(frame, node.right)
    may_fault = walk.has_effects(right) or walk.find(right, ir.Load) or walk.ops(right, "floordiv", "mod", "cdiv")
    if static.is_static(left) or not may_fault:
        return build.elementwise("logical_and" if is_and else "logical_or", left, right)
    return merging.select(left, right, static.FALSE) if is_and else merging.select(left, static.TRUE, right)


def _conditional(frame: Frame, node: cst.IfExp) -> Value:
    test = condition(frame, node.test)
    names_a_constant = not isinstance(test, ir.Const) and static.literal(test) is not None
    if (frame.reader.is_recursing or not names_a_constant) and (known := frame.decide(test)) is not None:
        return evaluate(frame, node.body if known else node.orelse)
    sides: list[Value] = []
    try:
        with frame.lazily():
            sides.append(evaluate(frame, node.body))
            sides.append(evaluate(frame, node.orelse))
    except Located as error:
        if not isinstance(error.cause, TooManyLevels) or not static.is_static(test) or frame.lazy or frame.is_kernel:
            raise
        ends = test if sides else build.negate(test)
        frame.emit(ir.Evaluate(api.static_assert(ends, static.const(error.cause.message))))
        return sides[0] if sides else evaluate(frame, node.orelse)
    return merging.select(test, *sides)


def _call(frame: Frame, node: cst.Call) -> Any:
    callee = evaluate(frame, node.func)
    if any(arg.star == "**" for arg in node.args):
        raise Unsupported("arguments cannot be unpacked with ** in a kernel", "T104")
    args = _spread(frame, [(arg.value, arg.star == "*") for arg in node.args if not arg.keyword])
    named = {arg.keyword.value: evaluate(frame, arg.value) for arg in node.args if arg.keyword}
    return call(frame, callee, args, named)


def call(frame: Frame, callee: Value, args: Sequence[Value], named: dict[str, Value]) -> Any:
    if isinstance(callee, Definition | Closure):
        return frame.reader.call(frame, callee, args, named)
    if isinstance(callee, HostValue):
        return frame.reader.call_chosen_by_host(frame, callee, args, named)
    if isinstance(callee, Method):
        return _invoke(callee.name, api.methods(callee.owner)[callee.name], (callee.owner, *args), named)
    if _is(callee, ir.DType):
        return _invoke("a dtype", lambda value, /: build.cast(as_operand(value), as_dtype(callee)), args, named)
    if not isinstance(callee, Symbol):
        raise Unsupported(f"{describe(callee)} cannot be called", "T104")
    name = toolkit_name(callee.path)
    if name in ("reduce", "scan"):
        handlers = api_reductions.custom(lambda function, kinds: frame.reader.combiner(frame, function, kinds))
        return _invoke(name, handlers[name], args, named)
    if handler := api.TOOLKIT.get(name or "") or api.PYTHON.get(callee.path):
        return _invoke(name or callee.path, handler, args, named)
    if name and name not in api.public_names():
        raise Unsupported(f"cuda.tile has no `{name}`", "T105")
    raise Unsupported(f"`{callee.path.removeprefix('builtins.')}` cannot be called here")


def _invoke(name: str, handler: Callable[..., Any], args: Sequence[Value], named: dict[str, Value]) -> Any:
    try:
        inspect.signature(handler).bind(*args, **named)
    except TypeError as error:
        raise Unsupported(f"wrong arguments for `{name}`: {error}", "T104") from None
    return handler(*args, **named)
