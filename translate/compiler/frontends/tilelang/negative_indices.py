"""Indices that count from the end.

TileLang adds the axis's size to an index that it can prove negative, and guards any other. It proves that with the
factory's values in place, so where the sign depends on those, the host works out what to add.
"""

from functools import reduce

from translate.compiler.analysis.algebra import Algebra, Poly, Range
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.values import as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_SAME_VALUES = ("expand", "broadcast", "reshape")


def is_natural(w: Writer, index: ir.Expr) -> bool:
    """Whether it is never negative where the conditions around it hold."""
    return w.algebra.non_negative(index) or _follows(w, index)


def from_start(w: Writer, index: ir.Expr, size: ir.Expr, name: str) -> ir.Expr:
    """The position that an index stands for, along an axis of this size of the buffer of this name."""
    algebra = w.algebra
    if algebra.negative(index) or _follows(w, build.elementwise("sub", static.const(-1), index)):
        return build.index("add", size, index)
    last = _extreme(algebra, index, is_upper=True)
    if last is None or algebra.non_negative(last):
        return index
    if algebra.at_most(size, build.index("add", last, static.ONE)):  # negative only if the axis is empty
        return index
    try:
        text = f"{use('wrap_for')}({w.parameters.text(last)}, {w.parameters.text(size)})"
        text = w.parameters.only_when_reached(text, "0")
    except Unsupported:  # it depends on more than the factory's values
        return index
    is_dynamic = not static.is_static(size)
    is_wide = is_dynamic and dtypes.may_be(dtypes.of(size), "int64")
    wrap = as_number(w.parameters.host(text, f"{name}_wrap", kind="int", is_dynamic=is_dynamic, is_wide=is_wide))
    w.wraps[wrap] = size
    return build.index("add", index, wrap)


def _follows(w: Writer, value: ir.Expr) -> bool:
    """Whether one of the conditions around it shows that a value is not negative."""
    algebra = w.algebra
    for fact in (fact for test in w.conditions for fact in _facts(test)):
        if algebra.at_most(fact, value):
            return True
        if ranges := _narrowed(algebra, fact):
            with algebra.with_ranges(ranges):
                if algebra.non_negative(value):
                    return True
    return False


def _facts(test: ir.Expr) -> list[ir.Expr]:
    """The values that are not negative where a test holds."""
    if not isinstance(test, ir.Op):
        return []
    if test.name in ("and", "logical_and", *_SAME_VALUES):
        return [fact for arg in test.args for fact in _facts(arg)]
    if test.name not in static.COMPARISONS or not dtypes.always(build.operand_dtype(*test.args), "int32", "int64"):
        return []
    low, high = test.args if test.name in ("lt", "le") else reversed(test.args)
    gap = build.elementwise("sub", high, low)
    if test.name in ("lt", "gt"):
        return [build.elementwise("sub", gap, static.ONE)]
    if test.name == "eq":
        return [gap, build.elementwise("neg", gap)]
    return [] if test.name == "ne" else [gap]


def _narrowed(algebra: Algebra, fact: ir.Expr) -> dict[str, Range]:
    """The range of a counter, if the fact bounds it by a compile-time value."""
    poly = algebra.poly(fact)
    counters = [atom for atom in poly.atoms() if not static.is_static(atom)]
    if len(counters) != 1 or not isinstance(counter := counters[0], ir.Name) or counter.id not in algebra.ranges:
        return {}
    start, stop = algebra.ranges[counter.id]
    rest = poly.without(counter)
    if poly.factor_of(counter) == Poly.of(1):
        return {counter.id: (algebra.expr(Poly() - rest), stop)}
    if poly.factor_of(counter) == Poly.of(-1):
        return {counter.id: (start, algebra.expr(rest + Poly.of(1)))}
    return {}


def _extreme(algebra: Algebra, value: ir.Expr, is_upper: bool) -> ir.Expr | None:
    """The greatest or the least that a value can be, if compile-time values decide that."""
    if static.is_static(value):
        return value
    poly = algebra.poly(value)
    total = Poly()
    for atom in algebra.in_order(atom for atom in poly.atoms() if not static.is_static(atom)):
        factor = algebra.expr(poly.factor_of(atom))
        poly = poly.without(atom)
        end = _extreme_product(algebra, atom, factor, is_upper) if static.is_static(factor) else None
        if end is None:
            return None
        total += algebra.poly(end)
    return algebra.expr(total + poly)


def _extreme_product(algebra: Algebra, atom: ir.Expr, factor: ir.Expr, is_upper: bool) -> ir.Expr | None:
    sides = [True, False]
    if algebra.non_negative(factor):
        sides = [is_upper]
    elif algebra.at_most(factor, static.ZERO):
        sides = [not is_upper]
    ends = [_extreme_atom(algebra, atom, side) for side in sides]
    products = [build.index("mul", end, factor) for end in ends if end is not None]
    return _outermost(products, is_upper) if len(products) == len(ends) else None


def _extreme_atom(algebra: Algebra, atom: ir.Expr, is_upper: bool) -> ir.Expr | None:
    if isinstance(atom, ir.Name) and atom.id in algebra.ranges:
        start, stop = algebra.ranges[atom.id]
        return _extreme(algebra, build.elementwise("sub", stop, static.ONE) if is_upper else start, is_upper)
    if not isinstance(atom, ir.Op) or not dtypes.always(dtypes.of(atom), "int32", "int64"):
        return None
    match atom.name, atom.args:
        case "expand" | "broadcast" | "reshape" | "cast", (inner, *_) if _is_index(inner):
            return _extreme(algebra, inner, is_upper)
        case "full", (_, inner, _) if _is_index(inner):
            return _extreme(algebra, inner, is_upper)
        case "floordiv" | "cdiv", (a, b) if static.is_static(b) and algebra.non_negative(b):
            end = _extreme(algebra, a, is_upper)
            return None if end is None else static.integer(atom.name, end, b)
        case "mod", (_, b) if static.is_static(b):  # it has the divisor's sign
            nearest = static.integer("sub" if is_upper else "add", b, static.ONE)
            return _outermost([nearest, static.ZERO], is_upper)
        case "min" | "max" | "where" | "select", (*_, a, b):
            ends = [end for end in (_extreme(algebra, each, is_upper) for each in (a, b)) if end is not None]
            if atom.name == ("min" if is_upper else "max"):  # either operand bounds it
                return _outermost(ends, not is_upper) if ends else None
            if len(ends) == 2 and atom.name == "select":
                return static.choose(atom.args[0], *ends)
            return _outermost(ends, is_upper) if len(ends) == 2 else None
    return None


def _is_index(value: ir.Expr) -> bool:
    return dtypes.always(dtypes.of(value), "int32", "int64")


def _outermost(values: list[ir.Expr], is_upper: bool) -> ir.Expr:
    return reduce(lambda a, b: static.integer("max" if is_upper else "min", a, b), values)
