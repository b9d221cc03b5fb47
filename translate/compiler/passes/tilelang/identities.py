"""Hides float arithmetic from TileLang's simplifier, which applies identities that hold for integers alone.

It takes `x == x` for true, `not x < y` for `x >= y`, `(x + y) - y` for `x`, and `x * 0` for zero.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_ORDERED = ("lt", "le", "gt", "ge")
_QUOTIENTS = ("truediv", "fast_divide")


def hide_identities(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _hide)


def _hide(function: ir.Function) -> ir.Block:
    exposed = _exposed_comparisons(function.body)

    factors = walk.names(tuple(filter(_is_of_floats, walk.ops(function.body, "mul"))))

    def hide(node: Any) -> Any:
        if isinstance(node, ir.Assign) and isinstance(node.target, ir.Name) and node.target.id in factors:
            return replace(node, value=_with_hidden_choices(node.value))
        if not buffers.is_op(node, "add", "sub", "mul", *_QUOTIENTS, *static.COMPARISONS) or not _is_of_floats(node):
            return node
        if node.name in ("eq", "ne") and _same(*node.args):
            is_nan = ir.Op("is_nan", node.args[:1], node.type)
            return is_nan if node.name == "ne" else ir.Op("not", (is_nan,), node.type)
        if node.name in _ORDERED:
            return ir.Op("unproved", (node,), node.type) if _pair(node) in exposed else node
        if node.name == "sub":
            return replace(node, name="subtract") if _cancels(*node.args) else node
        return _with_hidden_zeros(node) if node.name not in static.COMPARISONS else node

    return walk.rewrite(function.body, hide)


def _is_of_floats(op: ir.Op) -> bool:
    if static.is_static(op):
        return False
    return op.name in _QUOTIENTS or dtypes.may_be(build.operand_dtype(*op.args), *dtypes.FLOATS)


def _exposed_comparisons(body: ir.Block) -> set[frozenset[Any]]:
    """The pairs of floats that are compared under a `not`, or in two ways of which one could decide the other."""
    ways = defaultdict(set)
    for op in filter(_is_of_floats, walk.ops(body, *_ORDERED)):
        ways[_pair(op)].add((op.name, _bare(op.args[0])))
    negated = walk.ops(tuple(walk.ops(body, "not", "invert")), *_ORDERED)
    return {pair for pair in ways if len(ways[pair]) > 1} | set(map(_pair, negated))


def _pair(comparison: ir.Op) -> frozenset[Any]:
    """Its variables and numbers, which stay the same when something inside an operand is hidden."""
    names = {leaf.id for leaf in walk.find(comparison, ir.Name) if not isinstance(leaf.type, ir.DType)}
    numbers = {leaf.value for leaf in walk.find(comparison, ir.Const) if isinstance(leaf.type, ir.Number)}
    return frozenset(names | numbers)


def _bare(value: ir.Expr) -> ir.Expr:
    """Without the conversions that may turn out to be none."""
    while isinstance(value, ir.Op) and value.name in ("cast", "full"):
        value = value.args[0 if value.name == "cast" else 1]
    return value


def _same(a: ir.Expr, b: ir.Expr) -> bool:
    return _bare(a) == _bare(b)


def _cancels(a: ir.Expr, b: ir.Expr) -> bool:
    for total, term in ((_bare(a), _bare(b)), (_bare(b), _bare(a))):
        if isinstance(total, ir.Op) and total.name == "add":
            parts = list(map(_bare, total.args))
            if term in parts or (static.is_static(term) and any(map(static.is_static, parts))):
                return True
    return _same(a, b)


def _may_be_zero(number: ir.Expr, dtype: ir.Expr, is_divisor: bool) -> bool:
    """An integer parameter is left as it is, since it may be part of an index. TileLang rejects a zero divisor."""
    if not static.is_static(number):
        return False
    known = static.literal(number)
    if known is None:
        may_be_float = number.type == ir.Number("any") and dtypes.always(dtype, *dtypes.FLOATS)
        return is_divisor or may_be_float or number.type == ir.Number("float")
    return known == 0 or (abs(known) < 2**-24 and dtypes.may_be(dtype, "float16"))


def _with_hidden_zeros(op: ir.Op) -> ir.Op:
    """An operand of a product or a quotient that may be zero, and such a term."""
    dtype = dtypes.of(op)
    args = list(op.args)
    for at, arg in enumerate(op.args):
        number = _bare(arg)
        is_zero_tile = op.name == "add" and number is not arg  # as a sum starts
        if not is_zero_tile and _may_be_zero(number, dtype, is_divisor=op.name in _QUOTIENTS and at == 1):
            args[at] = ir.Op("unfolded", (number, dtypes.of(arg) if number is not arg else dtype), ir.Tile(dtype))
        elif op.name == "mul":
            args[at] = _with_hidden_choices(arg)
    return replace(op, args=tuple(args))


def _with_hidden_choices(factor: ir.Expr) -> ir.Expr:
    """A factor that a condition may make zero."""
    match factor:
        case ir.Op("neg" | "cast", (inner, *rest)):
            return replace(factor, args=(_with_hidden_choices(inner), *rest))
        case ir.Op("select" | "where", (test, *sides)) if not static.is_static(factor):
            dtype = dtypes.of(factor)
            if not dtypes.may_be(dtype, *dtypes.FLOATS):
                return factor
            zero = ir.Op("unfolded", (static.const(0.0), dtype), ir.Tile(dtype))
            hidden = (zero if static.literal(_bare(each)) == 0 else _with_hidden_choices(each) for each in sides)
            return replace(factor, args=(test, *hidden))
    return factor
