"""Triton's elementwise functions, conversions and constructors. Each has the signature of the one it reads."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler, RepeatsOperands
from translate.compiler.frontends.python.evaluator.operands import (
    as_constant,
    as_dtype,
    as_items,
    as_literal,
    as_operand,
)
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton import arithmetic, reinterpreting
from translate.compiler.frontends.triton.arithmetic import apply, typed, untyped
from translate.compiler.frontends.triton.values import PointerType, TileType, as_pointer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_PLAIN = ("log", "log2", "sqrt", "rsqrt", "sin", "cos", "floor", "ceil", "erf", "abs")
_APPROXIMATE = ("exp", "exp2")  # Triton has the card's own instruction for these


def as_tensor(value: Value) -> ir.Expr:
    return typed(as_operand(value))


def as_size(value: Value) -> ir.Expr:
    size = as_constant(untyped(as_operand(value)))
    return static.ONE if static.literal(size) == 1 else size


def as_sizes(*values: Value) -> build.Shape:
    """From one tuple, or from its items."""
    return tuple(map(as_size, as_items(values[0]) if len(values) == 1 else values))


def as_element_type(value: Value) -> ir.Expr:
    return value.dtype if isinstance(value, TileType) else as_dtype(value)


def _function(name: str) -> Handler:
    def handler(x: Value) -> Value:
        value = as_tensor(x)
        is_fast = name in _APPROXIMATE and dtypes.may_be(dtypes.of(value), "float32")
        return build.elementwise(name, value, approximate=is_fast)

    return handler


def _operator(name: str) -> Handler:
    return lambda x, y, sanitize_overflow=True: arithmetic.operator(name, x, y)


def extreme(name: str) -> Handler:
    def handler(x: Value, y: Value, propagate_nan: Any = False) -> Value:
        a, b = as_operand(x), as_operand(y)
        if all(static.is_static(untyped(each)) for each in (a, b)):
            return typed(apply(name, untyped(a), untyped(b)))
        keeps_nan = as_literal(propagate_nan)
        result = apply(name, arithmetic.as_compared(a, b), arithmetic.as_compared(b, a), propagate_nan=keeps_nan)
        dtype = dtypes.of(result)
        for number in (each for each in map(untyped, (a, b)) if static.is_static(each)):
            dtype = dtypes.mix(dtype, dtypes.of(typed(number)))
        return build.cast(result, arithmetic.with_float32_for(dtype, ["bfloat16"]))

    return handler


def builtin_extreme(name: str) -> Handler:
    """Python's `min` or `max`, which leave constants constant."""

    def handler(first: Value, /, *rest: Value, propagate_nan: Any = False) -> Value:
        result = first
        for value in rest:
            is_constant = all(static.is_static(as_operand(each)) for each in (result, value))
            result = apply(name, result, value) if is_constant else extreme(name)(result, value, propagate_nan)
        return result

    return handler


def clamp(x: Value, min: Value, max: Value, propagate_nan: Any = False) -> Value:
    return extreme("min")(extreme("max")(x, min, propagate_nan), max, propagate_nan)


def cdiv(x: Value, div: Value) -> Value:
    """Triton's own formula, which rounds up only what is not negative."""
    a, b = as_operand(x), as_operand(div)
    if static.is_static(a) and static.is_static(b):
        return static.fold(build.elementwise("cdiv", a, b))
    return apply("floordiv", apply("add", a, static.fold(apply("sub", b, static.ONE))), b)


def fdiv(x: Value, y: Value, ieee_rounding: Any = False) -> Value:
    return apply("truediv", as_tensor(x), as_tensor(y))


def fma(x: Value, y: Value, z: Value) -> Value:
    operands = [as_tensor(each) for each in (x, y, z)]
    dtype = dtypes.mix(dtypes.mix(*map(dtypes.of, operands[:2])), dtypes.of(operands[2]))
    return build.elementwise("fma", *(build.cast(each, dtype) for each in operands))


def sigmoid(x: Value) -> Value:
    power = _function("exp")(apply("neg", as_tensor(x)))
    return apply("truediv", static.ONE, apply("add", static.ONE, power))


def where(condition: Value, x: Value, y: Value) -> Value:
    test = build.cast(as_tensor(condition), dtypes.BOOL)
    first, second = as_pointer(x), as_pointer(y)
    if first and second:
        if either := first.or_else(test, second):
            return either
        if first.at(static.ZERO) != second.at(static.ZERO):
            raise Unsupported("`tl.where` cannot choose among pointers into more than two tensors", "T102")
        return first.at(build.where(test, *arithmetic.in_common(first.offset, second.offset)))
    return build.where(test, *arithmetic.in_common(as_operand(x), as_operand(y)))


def cast(input: Value, dtype: Value, fp_downcast_rounding: Any = None, bitcast: Any = False) -> Value:
    if pointer := as_pointer(input):
        if isinstance(dtype, PointerType):
            return reinterpreting.cast(pointer, dtype.element)
        raise Unsupported("a pointer's address cannot be read", "T102")
    if isinstance(dtype, PointerType):
        raise Unsupported("an integer cannot be made a pointer, since no tensor is known for it", "T102")
    value, target = as_operand(input), as_element_type(dtype)
    if as_literal(bitcast):
        value = typed(value)
        is_same = dtypes.equal(dtypes.of(value), target)
        return value if is_same else build.op("bitcast", (value, target), ir.Tile(target, build.shape_of(value)))
    if untyped(value).type == ir.Number("int") and dtypes.always(target, "int64"):
        value = untyped(value)
    return build.cast(value, target, rounding="rtz" if as_literal(fp_downcast_rounding) == "rtz" else None)


def full(shape: Value, value: Value, dtype: Value) -> Value:
    filling, target = untyped(as_operand(value)), as_element_type(dtype)
    if not static.is_static(filling):
        filling = build.cast(build.reshape(filling, ()), target)
    return build.full(as_sizes(shape), filling, target)


def zeros(shape: Value, dtype: Value) -> Value:
    return full(shape, static.ZERO, dtype)


def zeros_like(input: Value) -> Value:
    value = as_tensor(input)
    return build.full(build.shape_of(value), static.ZERO, dtypes.of(value))


def arange(start: Value, end: Value) -> Value:
    first, last = as_size(start), as_size(end)
    if static.literal(first) == 0:
        return build.arange(last)
    return build.elementwise("add", first, build.arange(as_size(_difference(last, first))))


def _difference(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if isinstance(a, ir.Op) and a.name == "add" and b in a.args:
        return a.args[1] if a.args[0] == b else a.args[0]
    return static.integer("sub", a, b)


def swizzle2d(i: Value, j: Value, size_i: Value, size_j: Value, size_g: Value) -> Value:
    position = apply("add", apply("mul", i, size_j), j)
    group = apply("mul", size_g, size_j)
    top = apply("mul", apply("floordiv", position, group), size_g)
    height = extreme("min")(apply("sub", size_i, top), size_g)
    within = apply("mod", position, group)
    return apply("add", top, apply("mod", within, height)), apply("floordiv", within, height)


API: dict[str, Handler] = {
    **{name: _function(name) for name in (*_PLAIN, *_APPROXIMATE)},
    **{name: _operator(name) for name in ("add", "sub", "mul")},
    **{each.__name__: each for each in (clamp, cdiv, fdiv, fma, sigmoid, where, cast, full, zeros, zeros_like, arange)},
    "minimum": extreme("min"),
    "maximum": extreme("max"),
    "swizzle2d": RepeatsOperands(swizzle2d),
}
