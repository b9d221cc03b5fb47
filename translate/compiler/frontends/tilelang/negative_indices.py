"""Indices that count from the end.

TileLang adds the axis's size to an index that it can prove negative, and guards any other. It proves that with the
factory's values in place, so where the sign depends on those, the host works out what to add.
"""

from translate.compiler.analysis.extremes import extreme
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.values import as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use


def is_natural(w: Writer, index: ir.Expr) -> bool:
    """Whether it is never negative where the conditions around it hold."""
    return w.algebra.non_negative(index) or _follows(w, index)


def from_start(w: Writer, index: ir.Expr, size: ir.Expr, name: str) -> ir.Expr:
    """The position that an index stands for, along an axis of this size of the buffer of this name."""
    algebra = w.algebra
    if algebra.negative(index) or _follows(w, build.elementwise("sub", static.const(-1), index)):
        return build.index("add", size, index)
    last = extreme(algebra, index, is_upper=True)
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
    return any(w.algebra.implies_non_negative(condition, value) for condition in w.conditions)
