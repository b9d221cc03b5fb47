"""Leaves to the kernel's build the conversion of a loaded tile between dtypes that the caller picks.

`k.to(q.dtype)` mostly changes nothing. A buffer of its own would still cost a copy before each product.
"""

from collections.abc import Collection
from dataclasses import replace

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang import elements


def may_change_nothing(value: ir.Expr, loaded: Collection[str]) -> bool:
    """Whether it converts a view of a loaded buffer to a dtype that it may already have."""
    if not (isinstance(value, ir.Op) and value.name == "cast") or value.option("rounding"):
        return False
    source = value.args[0]
    may_be_same = dtypes.may_be(dtypes.of(source), *dtypes.choices(dtypes.of(value)) - {"float32"})
    return may_be_same and elements.is_view(source) and any(name in loaded for name in walk.names(source))


def unconverted(value: ir.Expr, loaded: Collection[str]) -> ir.Expr:
    """An operand without such conversions. Its leaves may then differ in dtype from it."""
    if not isinstance(value, ir.Op):
        return value
    if may_change_nothing(value, loaded):
        return value.args[0]
    if value.name == "named" and static.same_shape(build.shape_of(value), build.shape_of(value.args[0])):
        inner = unconverted(value.args[0], loaded)
        return inner if elements.is_view(inner) else value
    if value.name in elements.VIEWS:
        return replace(value, args=(unconverted(value.args[0], loaded), *value.args[1:]))
    if value.name == "select" and static.is_static(value.args[0]):
        return replace(value, args=(value.args[0], *(unconverted(side, loaded) for side in value.args[1:])))
    return value


def in_dtype(buffer: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    """The buffer itself, or a converted copy, as the build finds."""
    if all(dtypes.equal(dtypes.of(each), dtype) for each in buffers.buffers_in(buffer)):
        return buffer
    return build.op("in_dtype", (buffer, dtype), ir.Tile(dtype, build.shape_of(buffer)))
