"""Reductions along an axis of a tile, which may be padded."""

from translate.compiler.frontends.tilelang import arithmetic
from translate.compiler.frontends.tilelang.values import as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_REDUCTIONS = {"add": "sum", "max": "reduce_max", "min": "reduce_min"}


def reduce(w: Writer, name: str, value: ir.Expr, axis: int, extent: ir.Expr, keepdims: bool = False) -> ir.Expr:
    """`name` is add, max or min. Padding takes no part."""
    dtype, shape = dtypes.of(value), build.shape_of(value)
    value = masked(w, value, axis, extent, neutral(w, name, dtype)) if w.sizes.is_padded(extent) else value
    wide = dtypes.promote(dtypes.with_arithmetic(dtype), static.ZERO)
    kind = ir.Tile(wide, build.reduced_shape(shape, axis, keepdims))
    total = build.op(_REDUCTIONS[name], (build.cast(value, wide, implicit=True),), kind, axis=axis, keepdims=keepdims)
    return build.cast(total, dtype)


def neutral(w: Writer, name: str, dtype: ir.Expr) -> ir.Expr:
    """What leaves a sum, a maximum or a minimum as it is. The host gives it for a dtype that may be an integer."""
    if name == "add" or isinstance(dtype, ir.Const) or dtypes.always(dtype, *dtypes.FLOATS):
        return arithmetic.neutral(name, dtype)
    word = "lowest" if name == "max" else "highest"
    text = w.parameters.only_when_reached(f"{use(word)}({w.parameters.text(dtype)})", "0")
    return as_number(w.parameters.host(text, f"{word}_value"))


def masked(w: Writer, value: ir.Expr, axis: int, extent: ir.Expr, filler: ir.Expr) -> ir.Expr:
    """Fills the padding along an axis. That costs nothing for a size that needs none."""
    if not w.sizes.is_padded(extent):
        return value
    size, shape = w.sizes.tile(extent), build.shape_of(value)
    inside = build.elementwise("lt", build.along(build.arange(size), axis, len(shape)), extent)
    value = value if isinstance(value, ir.Name) else w.bind("padded", value)
    filled = arithmetic.cast(arithmetic.choose(inside, value, build.cast(filler, dtypes.of(value))), dtypes.of(value))
    return arithmetic.choose(static.integer("eq", extent, size), value, filled)
