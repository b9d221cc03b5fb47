"""Integer arithmetic that TileLang's generated code does otherwise than its types say."""

from dataclasses import replace
from typing import Any

from translate.compiler.frontends.tilelang import arithmetic
from translate.compiler.frontends.tilelang.magnitudes import SAME_VALUES
from translate.compiler.frontends.tilelang.values import Value, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_NARROW = ("int8", "int16", "uint8", "uint16")
_LINEAR = ("add", "sub", "mul", "floordiv", "mod")
_GROWING = ("add", "sub", "mul", "neg", "lshift")
_RING = (*_GROWING, "and", "or", "xor")  # the low bits of the result need only those of the operands


def binary(w: Writer, name: str, x: Value, y: Value) -> ir.Expr:
    a, b = as_number(x), as_number(y)
    if name in ("mod", "floordiv") and not (static.is_static(a) and static.is_static(b)) and not w.parameters.switches:
        w.parameters.note_integer(build.elementwise(name, a, b))  # TileLang has neither for floats
    if name == "mod":
        a = _with_reduced_factor(w, a, b)
    result = arithmetic.binary(name, a, b)
    wide_a, wide_b = promoted(w, a), promoted(w, b)
    keeps_dtype = all(static.is_static(each) or dtypes.equal(dtypes.of(each), dtypes.of(result)) for each in (a, b))
    if (wide_a is a and wide_b is b) or (name in _RING and keeps_dtype):
        return result
    return build.cast(arithmetic.binary(name, wide_a, wide_b), dtypes.of(result), implicit=True)


def promoted(w: Writer, value: Value) -> Value:
    """Arithmetic on 8 or 16 bits, as what reads it sees it.

    In vectors it wraps. On single values it is C, which computes in 32 bits until the result is stored.
    """
    if w.may_be_vectors or not isinstance(value, ir.Op) or not isinstance(value.type, ir.Tile):
        return value
    if not dtypes.may_be(value.type.dtype, *_NARROW):
        return value
    if value.name == "cast" and value.option("implicit"):  # from `binary`
        return value.args[0]
    if value.name not in _RING:
        return value
    operands = [promoted(w, arg) for arg in value.args]
    if value.name not in _GROWING and all(new is old for new, old in zip(operands, value.args, strict=True)):
        return value
    wide = dtypes.promote(value.type.dtype, dtypes.INT32)
    return build.elementwise(value.name, *(a if static.is_static(a) else build.cast(a, wide) for a in operands))


def converted(w: Writer, value: Value, dtype: ir.Expr) -> Value:
    """A value that is about to be converted to this dtype."""
    is_same = isinstance(value, ir.Op) and isinstance(value.type, ir.Tile) and dtypes.equal(value.type.dtype, dtype)
    return value if is_same else promoted(w, value)


def widen_operands(block: ir.Block) -> ir.Block:
    """TileLang moves a conversion to int64 down to the terms of a sum, so the sum does not wrap first."""

    def rule(node: Any) -> Any:
        if not (isinstance(node, ir.Op) and isinstance(node.type, ir.Tile) and any(map(_is_linear, node.args))):
            return node
        dtype = node.type.dtype
        if node.name == "cast" and dtypes.may_be(dtype, "int64"):
            is_wide = static.TRUE if dtypes.always(dtype, "int64") else static.integer("eq", dtype, dtypes.INT64)
            value = _computed_in(node.args[0], static.choose(is_wide, dtypes.INT64, dtypes.INT32))
            return build.cast(value, dtype, implicit=node.option("implicit"))
        if node.name in _LINEAR and dtypes.always(dtype, "int64"):
            return replace(node, args=tuple(_computed_in(a, dtype) if _is_linear(a) else a for a in node.args))
        return node

    return walk.rewrite(block, rule)


def _is_linear(value: ir.Expr) -> bool:
    """Whether it is an int32 sum, or a product, quotient or remainder with a compile-time number."""
    if not (isinstance(value, ir.Op) and isinstance(value.type, ir.Tile) and dtypes.always(value.type.dtype, "int32")):
        return False
    if value.name in SAME_VALUES:
        return _is_linear(value.args[0])
    if value.name == "mul":
        return any(map(static.is_static, value.args))
    return value.name in ("add", "sub") or (value.name in _LINEAR and static.is_static(value.args[1]))


def _computed_in(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    if static.is_static(value):
        return value
    if not (isinstance(value, ir.Op) and _is_linear(value)):
        return build.cast(value, dtype)
    args = tuple(_computed_in(arg, dtype) for arg in value.args)
    return replace(value, args=args, type=ir.Tile(dtype, build.shape_of(value)))


def _with_reduced_factor(w: Writer, dividend: ir.Expr, divisor: ir.Expr) -> ir.Expr:
    """TileLang turns `x * a % b` into `x * (a % b) % b`, which shows if the product overflows."""
    if not (isinstance(dividend, ir.Op) and dividend.name == "mul" and static.is_static(divisor)):
        return dividend
    value, factor = sorted(dividend.args, key=static.is_static)
    if (
        static.is_static(value)
        or not static.is_static(factor)
        or not dtypes.always(dtypes.of(dividend), "int32", "int64")
    ):
        return dividend
    reduced = static.integer("mod", factor, divisor)
    if not (w.algebra.non_negative(factor) and w.algebra.non_negative(divisor)):
        # `-2 % 1000` is larger than it was, and could overflow where the source's own product does not.
        is_small = static.integer("lt", static.integer("abs", factor), static.integer("abs", divisor))
        reduced = static.choose(is_small, factor, reduced)
    return build.elementwise("mul", value, reduced)
