"""Gives the least or the greatest value of an index as a compile-time expression, which the host can work out.

Like the prover, it takes arithmetic to be exact.
"""

from functools import partial, reduce

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.prover import Prover
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def extreme(prover: Prover, value: ir.Expr, is_upper: bool) -> ir.Expr | None:
    """None if compile-time values do not decide it."""
    if static.is_static(value):
        return value
    rest = prover.poly(value)
    total = IndexPoly()
    for atom in prover.in_order(atom for atom in rest.atoms() if not static.is_static(atom)):
        coefficient = prover.expr(rest.coefficient_of(atom))
        if not static.is_static(coefficient):
            return None
        end = _of_term(prover, atom, coefficient, is_upper)
        if end is None:
            return None
        total += prover.poly(end)
        rest = rest.without(atom)
    return prover.expr(total + rest)


def _of_term(prover: Prover, atom: ir.Expr, coefficient: ir.Expr, is_upper: bool) -> ir.Expr | None:
    if prover.non_negative(coefficient):
        sides = [is_upper]
    elif prover.at_most(coefficient, static.ZERO):
        sides = [not is_upper]
    else:
        sides = [True, False]
    ends = [_of_atom(prover, atom, side) for side in sides]
    products = [build.index("mul", end, coefficient) for end in ends if end is not None]
    return _outermost(products, is_upper) if len(products) == len(ends) else None


def _of_atom(prover: Prover, atom: ir.Expr, is_upper: bool) -> ir.Expr | None:
    if isinstance(atom, ir.Name) and atom.id in prover.ranges:
        start, stop = prover.ranges[atom.id]
        last = build.elementwise("sub", stop, static.ONE)
        return extreme(prover, last if is_upper else start, is_upper)
    if not isinstance(atom, ir.Op) or not _is_index(atom):
        return None
    match atom.name, atom.args:
        case "expand" | "broadcast" | "reshape" | "cast", (inner, *_) if _is_index(inner):
            return extreme(prover, inner, is_upper)
        case "full", (_, inner, _) if _is_index(inner):
            return extreme(prover, inner, is_upper)
        case "floordiv" | "cdiv", (dividend, divisor) if static.is_static(divisor) and prover.non_negative(divisor):
            end = extreme(prover, dividend, is_upper)
            return None if end is None else static.integer(atom.name, end, divisor)
        case "mod", (_, divisor) if static.is_static(divisor):  # it has the divisor's sign
            nearest = static.integer("sub" if is_upper else "add", divisor, static.ONE)
            return _outermost([nearest, static.ZERO], is_upper)
        case "min" | "max" | "where" | "select", _:
            return _of_choice(prover, atom, is_upper)
    return None


def _of_choice(prover: Prover, op: ir.Op, is_upper: bool) -> ir.Expr | None:
    """For an op that gives one of its last two operands."""
    found = [extreme(prover, operand, is_upper) for operand in op.args[-2:]]
    ends = [end for end in found if end is not None]
    if op.name == ("min" if is_upper else "max"):  # either operand bounds it
        return _outermost(ends, not is_upper) if ends else None
    if len(ends) < len(found):
        return None
    if op.name == "select":
        return static.choose(op.args[0], *ends)
    return _outermost(ends, is_upper)


def _is_index(value: ir.Expr) -> bool:
    return dtypes.always(dtypes.of(value), "int32", "int64")


def _outermost(values: list[ir.Expr], is_upper: bool) -> ir.Expr:
    return reduce(partial(static.integer, "max" if is_upper else "min"), values)
