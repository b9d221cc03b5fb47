"""Drops the floor corrections and the lower bounds checks of integers that are proven not to be negative."""

from dataclasses import replace
from typing import Any

from translate.compiler.analysis.integers import IntegerFacts, rewrite_with_integers
from translate.compiler.analysis.intervals import NATURAL
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_CHEAPER = {
    "floordiv": "positive_div",
    "trunc_div": "positive_div",
    "mod": "positive_mod",
    "trunc_mod": "positive_mod",
    "cdiv": "positive_cdiv",
}
_FLOORING = {"trunc_div": "floordiv", "trunc_mod": "mod"}


def use_signs(program: ir.Program) -> ir.Program:
    return rewrite_with_integers(program, _simplify)


def floor_where_equal(program: ir.Program) -> ir.Program:
    """For a target whose `//` and `%` round down. Of numbers that are not negative, that is towards zero."""

    def simplify(statement: ir.Stmt, known: IntegerFacts) -> ir.Stmt:
        def rule(node: Any) -> Any:
            if isinstance(node, ir.Op) and node.name in _FLOORING and all(x in NATURAL for x in known.operands(node)):
                size = rounded_up(node)  # its sum has not wrapped, since it is known not to be negative
                if size and known.is_natural(size):
                    return replace(node, name="cdiv", args=(size, node.args[1]))
                return replace(node, name=_FLOORING[node.name])
            return node

        return walk.rewrite(statement, rule)

    truncates = any(walk.ops(function.body, *_FLOORING) for function in program.functions)
    return rewrite_with_integers(program, simplify) if truncates else program


def rounded_up(op: ir.Op) -> ir.Expr | None:
    """The `x` of a truncated `(x + (d - 1)) // d`."""
    match op:
        case ir.Op("trunc_div", (ir.Op("add", (size, less)), divisor)):
            if static.fold(build.elementwise("sub", divisor, static.ONE)) == less:
                return size
    return None


def _simplify(statement: ir.Stmt, known: IntegerFacts) -> ir.Stmt:
    def rule(node: Any) -> Any:
        if isinstance(node, ir.View | ir.Gather):
            indices = _indices(node) if isinstance(node, ir.View) else node.indices
            proven = frozenset(axis for axis, index in enumerate(indices) if known.is_natural(index))
            return replace(node, non_negative=node.non_negative | proven)
        if isinstance(node, ir.Op) and node.name in _CHEAPER and _is_integer(node):
            return replace(node, name=_CHEAPER[node.name]) if _needs_no_correction(node, known) else node
        return node

    return walk.rewrite(statement, rule)


def _indices(view: ir.View) -> tuple[ir.Expr, ...]:
    pairs = zip(view.offsets, view.shape, strict=True)
    return tuple(at if static.is_one(size) else build.index("add", at, build.arange(size)) for at, size in pairs)


def _is_integer(op: ir.Op) -> bool:
    if isinstance(op.type, ir.Tile):
        return dtypes.always(op.type.dtype, *dtypes.INTEGERS)
    return op.type == ir.Number("int")


def _needs_no_correction(op: ir.Op, known: IntegerFacts) -> bool:
    dividend, divisor = known.operands(op)
    if static.is_static(op):  # Python's own // and % are right already
        return op.name == "cdiv" and divisor in NATURAL
    if dividend not in NATURAL or divisor not in NATURAL:
        return False
    if op.name != "cdiv":
        return True
    # The cheaper form adds the divisor first.
    total = build.elementwise("add", *op.args)
    return isinstance(total, ir.Op) and not known.may_wrap(total)
