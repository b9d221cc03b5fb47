"""cuda.tile's arithmetic, conversions and matrix products. Each function has the signature of the one it reads."""

from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import (
    as_constant,
    as_dtype,
    as_literal,
    as_operand,
    as_shape,
    as_tile,
)
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_DIRECTIONS = {"zero": "rtz", "up": "up", "down": "down", "away": "away"}
_DIRECTED = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "sqrt": "sqrt"}


def check_rounding(rounding_mode: Any) -> bool:
    """Whether an approximate result was asked for."""
    mode = as_literal(rounding_mode)
    if mode not in (None, "nearest", "full", "approximate"):
        raise Unsupported("only add, sub, mul, truediv, sqrt and astype can round in a direction", "T102")
    return mode == "approximate"


def apply(name: str, *values: Value, **options: Any) -> ir.Expr:
    args = [as_operand(value) for value in values]
    if name == "neg" and isinstance(args[0], ir.Const):
        return static.const(-args[0].value)
    if name == "neg" and not static.is_static(args[0]) and dtypes.always(dtypes.of(args[0]), "bool"):
        args = [build.cast(args[0], dtypes.INT32)]
    if name == "not" and not static.is_static(args[0]):
        is_flag = dtypes.always(dtypes.of(args[0]), "bool")
        if not is_flag or build.shape_of(args[0]):
            return build.elementwise("invert", args[0]) if is_flag else build.elementwise("eq", args[0], static.ZERO)
    result = build.elementwise(name, *args, **options)
    if isinstance(result.type, ir.Tile) and not dtypes.choices(build.operand_dtype(*args)):
        raise Unsupported("these operands have no common dtype", "T104")
    return result


def with_flush(flag: Any, make: Callable[[bool], ir.Expr]) -> ir.Expr:
    """`make` builds an op with or without `flush_to_zero`, which a constant parameter may decide."""
    test = as_constant(flag) if isinstance(flag, ir.Expr) else static.const(flag)
    if isinstance(known := static.resolve(test), ir.Const):
        return make(bool(known.value))
    kept = make(False)
    return ir.Op("select", (test, make(True), kept), kept.type) if dtypes.may_be(dtypes.of(kept), "float32") else kept


def _elementwise(name: str, arity: int) -> Handler:
    def handler(
        *args: Value, rounding_mode: Any = None, flush_to_zero: Any = False, propagate_nan: Any = False
    ) -> Value:
        if len(args) != arity:
            raise Unsupported(f"this function takes {arity} operands", "T104")
        if name in _DIRECTED and as_literal(rounding_mode) in ("zero", "up", "down"):
            return with_flush(flush_to_zero, lambda flush: _directed(name, args, as_literal(rounding_mode), flush))
        options = {"approximate": check_rounding(rounding_mode), "propagate_nan": as_literal(propagate_nan)}
        return with_flush(flush_to_zero, lambda flush: apply(name, *args, **options, flush=flush))

    return handler


def _directed(name: str, values: tuple[Value, ...], mode: str, flush: bool) -> ir.Expr:
    nearest = apply(name, *values)
    if not isinstance(nearest.type, ir.Tile):  # cuTile folds constants to nearest
        return nearest
    operands = (build.cast(as_operand(value), dtypes.of(nearest)) for value in values)
    args = (static.const(_DIRECTED[name]), static.const(_DIRECTIONS[mode]), *operands)
    return build.op("directed", args, nearest.type, flush=flush)


def _wrapping(name: str) -> Handler:
    def handler(x: Value, y: Value, /) -> Value:
        a, b = as_operand(x), as_operand(y)
        dtype = build.operand_dtype(a, b)
        return build.elementwise(name, _wrapped(a, dtype), _wrapped(b, dtype), wrapping=True)

    return handler


def _wrapped(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    number = static.literal(value)
    if not static.is_static(value) or (number is not None and 0 <= number < 128):
        return value
    return build.cast(build.full((), value, dtypes.named("uint64" if (number or 0) >= 2**63 else "int64")), dtype)


def divmod_(x: Value, y: Value, /) -> Value:
    if walk.has_effects((as_operand(x), as_operand(y))):
        raise Unsupported("assign the operands of divmod to variables first: each is used twice")
    return apply("floordiv", x, y), apply("mod", x, y)


def bitwise_not(x: Value, /) -> Value:
    value = as_operand(x)
    return apply("not" if value.type == ir.Number("bool") else "invert", value)


def where(cond: Value, x: Value, y: Value, /) -> Value:
    return build.where(build.cast(as_tile(cond), dtypes.BOOL), as_operand(x), as_operand(y))


def astype(x: Value, dtype: Value, *, rounding_mode: Any = None) -> Value:
    mode = as_literal(rounding_mode)
    if mode not in (None, "nearest", *_DIRECTIONS):
        raise Unsupported("a conversion takes the rounding modes RN, RZ, RM, RP and RA", "T102")
    return build.cast(as_operand(x), as_dtype(dtype), rounding=_DIRECTIONS.get(mode))


def bitcast(x: Value, /, dtype: Value) -> Value:
    value, target = as_tile(x), as_dtype(dtype)
    return build.op("bitcast", (value, target), ir.Tile(target, build.shape_of(value)))


def full(shape: Value, fill_value: Value, dtype: Value) -> Value:
    value, target = as_operand(fill_value), as_dtype(dtype)
    return build.full(as_shape(shape), value if static.is_static(value) else build.cast(value, target), target)


def zeros(shape: Value, dtype: Value) -> Value:
    return full(shape, static.ZERO, dtype)


def ones(shape: Value, dtype: Value) -> Value:
    return full(shape, static.ONE, dtype)


def arange(size: Value, /, *, dtype: Value, start: Value = static.ZERO, step: Value = static.ONE) -> Value:
    target = as_dtype(dtype)

    def term(value: Value) -> ir.Expr:
        number = as_operand(value)
        return number if number.type == ir.Number("int") else build.cast(number, target)

    values = build.cast(build.arange(as_shape(size)[0]), target)
    return build.index("add", term(start), build.index("mul", values, term(step)))


def mma(x: Value, y: Value, /, acc: Value, *, use_fast_acc: Any = False) -> Value:
    total = as_tile(acc)
    if len(build.shape_of(total)) < 2:
        raise Unsupported("a matrix product adds to a tile of two or three dimensions", "T104")
    return build.op("dot", (*_matrices(as_tile(x), as_tile(y)), total), total.type, fast=as_literal(use_fast_acc))


def mma_scaled(x: Value, x_scale: Value, y: Value, y_scale: Value, /, acc: Value) -> Value:
    total = as_tile(acc)
    if len(build.shape_of(total)) < 2:
        raise Unsupported("a matrix product adds to a tile of two or three dimensions", "T104")
    a, b = _matrices(as_tile(x), as_tile(y))
    a_scale, b_scale = _matrices(as_tile(x_scale), as_tile(y_scale))
    return build.op("dot", (build.scaled(a, a_scale, -1), build.scaled(b, b_scale, -2), total), total.type)


def matmul(x: Value, y: Value, /) -> Value:
    a, b = as_tile(x), as_tile(y)
    dtype = build.operand_dtype(a, b)
    a_is_vector, b_is_vector = len(build.shape_of(a)) == 1, len(build.shape_of(b)) == 1
    a, b = _matrices(build.expand(a, [0] if a_is_vector else []), build.expand(b, [1] if b_is_vector else []))
    *batch, rows, _ = build.shape_of(a)
    columns = build.shape_of(b)[-1]
    product = build.op("dot", (build.cast(a, dtype), build.cast(b, dtype)), ir.Tile(dtype, (*batch, rows, columns)))
    shape = list(batch)  # without the axis that a vector was given
    if not a_is_vector:
        shape.append(rows)
    if not b_is_vector:
        shape.append(columns)
    return build.reshape(product, tuple(shape))


def _matrices(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """Both operands, with the same batch axis."""
    left, right = build.shape_of(a), build.shape_of(b)
    if not {len(left), len(right)} <= {2, 3}:
        raise Unsupported("a matrix product takes tiles of two or three dimensions", "T104")
    batch = build.broadcast_shape(left[:-2], right[:-2])
    return build.broadcast(a, (*batch, *left[-2:])), build.broadcast(b, (*batch, *right[-2:]))


def assume_divisible_by(x: Value, divisor: Value) -> Value:
    value = as_operand(x)
    # Triton attaches the hint to the op that made the value, so it takes only a fresh one.
    if static.is_static(value) or isinstance(value, ir.Name):
        return value
    return build.op("multiple_of", (value, as_constant(divisor)), value.type)


API: dict[str, Handler] = {
    **{row["cutile"]: _elementwise(name, row["arity"]) for name, row in rules("ops").items() if "cutile" in row},
    **{f"wrapping_{name}": _wrapping(name) for name in ("add", "sub", "mul")},
    **{
        f.__name__: f for f in (bitwise_not, where, astype, bitcast, full, zeros, ones, arange, mma, mma_scaled, matmul)
    },
    "divmod": divmod_,
    "assume_divisible_by": assume_divisible_by,
}
