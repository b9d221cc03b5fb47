"""What the device helpers of our own cuTile output mean. Those that are not here are read as any helper is."""

from typing import Any

from translate.compiler.frontends.cutile import api_reductions
from translate.compiler.frontends.errors import NeverCompiles
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import (
    as_array,
    as_dtype,
    as_items,
    as_literal,
    as_operand,
    as_shape,
    optional,
)
from translate.compiler.frontends.python.evaluator.support_code import dtype_or_number, op, widen
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_OPS = (
    *("trunc_div", "trunc_mod", "round_away", "erf", "log1p", "expm1", "log10", "cbrt", "trunc"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh", "copysign", "hypot", "fmod", "fma"),
)
_RENAMED = {"round_even": "round", "absolute": "abs", "integer_pow": "pow", "remainder": "trunc_mod"}


def with_aliases(arrays: Value, firsts: Value) -> Value:
    raise NeverCompiles("a translation of cuTile does not order the accesses to one tensor that is passed twice")


def with_factors(factors: Value, *integers: Value) -> Value:
    return integers[0] if len(integers) == 1 else integers


def _elements(view: Value, index: Value, shape: build.Shape, steps: Any) -> ir.Gather:
    """A box of a `strided` array. Whether it is moved as a tile changes none of its elements."""
    memory, start, sizes, strides = as_items(view)
    moves = shape if optional(steps) is None else as_shape(steps)
    offset, tests = build.cast(as_operand(start), dtypes.INT64), []
    for axis, (place, size, stride) in enumerate(zip(*map(as_items, (index, sizes, strides)), strict=True)):
        first = build.index("mul", build.cast(as_operand(place), dtypes.INT64), moves[axis])
        lanes = build.along(build.elementwise("add", first, build.arange(shape[axis])), axis, len(shape))
        offset = build.index("add", offset, build.index("mul", lanes, as_operand(stride)))
        if size != static.NONE:
            tests += [build.elementwise("ge", lanes, static.ZERO), build.elementwise("lt", lanes, as_operand(size))]
    return ir.Gather(as_array(memory), (build.broadcast(offset, shape),), build.all_of(tests), static.FALSE, flat=True)


def load_tile(
    view: Value, index: Value, shape: Value, as_tile: Value, steps: Any = None, padding: Any = static.ZERO, **hints: Any
) -> Value:
    access = _elements(view, index, as_shape(shape), steps)
    dtype = dtypes.of(access.array)
    return ir.Load(access, saturated(as_operand(padding), dtype), ir.Tile(dtype, as_shape(shape)))


def store_tile(view: Value, index: Value, tile: Value, as_tile: Value, steps: Any = None, **hints: Any) -> ir.Store:
    value = as_operand(tile)
    access = _elements(view, index, build.shape_of(value), steps)
    return ir.Store(access, build.cast(value, dtypes.of(access.array), implicit="widening"))


def bits_of(dtype: Value) -> Value:
    return build.op("attribute", (as_dtype(dtype),), ir.Number("int"), attribute="bits")


def saturated(number: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    for name, largest in ("float8_e4m3fn", 448), ("float8_e5m2", 57344):
        is_small = isinstance(number, ir.Const) and abs(number.value) <= largest
        if dtypes.may_be(dtype, name) and not is_small:
            bounded = build.elementwise("max", number, static.const(-largest))
            bounded = static.resolve(build.elementwise("min", bounded, static.const(largest)))
            is_it = build.elementwise("eq", dtype, dtypes.named(name))
            number = static.fold(ir.Op("select", (static.fold(is_it), bounded, number), number.type))
    return number


def double(text: Value) -> Value:
    return build.full((), static.const(float(as_literal(text))), dtypes.named("float64"))


HELPERS: dict[str, Handler] = {
    **{name: op(name) for name in _OPS},
    **{helper: op(name) for helper, name in _RENAMED.items()},
    **{each.__name__: each for each in (with_aliases, with_factors, load_tile, store_tile, bits_of, double, widen)},
    # False picks the gather.
    **dict.fromkeys(("starts_inside", "all_inside"), lambda *args, **options: static.FALSE),
    **{f"tree_{name}": api_reductions.API[name] for name in ("cumsum", "cumprod")},
    "nanmax": api_reductions.API["max"],
    "nanmin": api_reductions.API["min"],
    "strided": lambda *parts: parts,
    "from_scalars": lambda vector: vector,
    "promote": lambda a, b: dtypes.promote(dtype_or_number(a), dtype_or_number(b)),
    "mix": lambda a, b: dtypes.mix(as_dtype(a), as_dtype(b)),
    "common": lambda a, b: dtypes.widen(as_dtype(a), as_dtype(b)),
    "promoted": lambda x, other: build.cast(as_operand(x), dtypes.widen(as_dtype(other), dtypes.of(as_operand(x)))),
    "saturated": lambda number, dtype: saturated(as_operand(number), as_dtype(dtype)),
}
