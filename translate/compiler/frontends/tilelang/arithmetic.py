"""TileLang's operators and scalar functions, with its rules of promotion made explicit."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.values import Value, as_dtype, as_literal, as_number, is_dtype
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_NARROW_FLOATS = (*dtypes.HALVES, *dtypes.SMALL_FLOATS)
_NARROW_INTEGERS = ("bool", "int8", "int16", "uint8", "uint16", *dtypes.INT4)
BITWISE = ("and", "or", "xor", "lshift", "rshift")
_MAX_UNROLLED_POWER = 4


def _plain(value: ir.Expr) -> ir.Expr | None:
    """The number in a typed constant, such as `T.float32(1)`."""
    is_constant = isinstance(value, ir.Op) and value.name == "full" and not build.shape_of(value)
    return value.args[1] if is_constant and isinstance(value, ir.Op) and static.is_static(value.args[1]) else None


def _survives(number: ir.Expr, dtype: ir.Expr) -> bool:
    """Whether a number is the same beside a tile of this dtype as it is when converted to it."""
    if dtypes.always(dtype, *dtypes.FLOATS):
        return True
    return number.type == ir.Number("int") and (static.literal(number) in (0, 1) or dtypes.always(dtype, "int32"))


def cast(value: ir.Expr, dtype: ir.Expr, implicit: bool = False) -> ir.Expr:
    number = _plain(value)
    if number is not None and static.literal(number) in (math.inf, -math.inf) and dtypes.always(dtype, *dtypes.FLOATS):
        value = number
    if value.type == ir.Number("int") and dtypes.always(dtype, "int32") and not implicit:
        return value
    if dtypes.always(dtype, dtypes.SCALE) and not dtypes.equal(dtypes.of(value), dtype):
        wide = build.cast(value, dtypes.to_float(dtypes.with_arithmetic(dtypes.of(value))))
        return build.cast(wide, dtype, rounding="up")
    return build.cast(value, dtype, implicit=implicit)


def as_tile(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    return build.cast(cast(value, dtype), dtype)


def _common(a: str, b: str) -> str:
    if dtypes.category(a) != dtypes.category(b):
        return max(a, b, key=dtypes.category)
    return max(a, b, key=lambda name: (dtypes.bits(name), name in dtypes.UNSIGNED, name == "float16"))


def wide_enough(tile: ir.Expr, number: ir.Expr) -> ir.Expr:
    """An integer tile as int64, if a compile-time number beside it is too large for int32."""
    dtype = dtypes.of(tile)
    if not dtypes.always(dtype, "int32", "uint32", *_NARROW_INTEGERS) or number.type == ir.Number("float"):
        return tile
    is_large = build.elementwise("ge", build.elementwise("abs", number), static.const(2**31))
    return build.cast(tile, static.choose(is_large, dtypes.INT64, dtype))


def _beside_number(name: str, tile: ir.Expr, number: ir.Expr) -> ir.Expr:
    """A float is float32, and an integer is int32 unless it only masks or shifts."""
    dtype = dtypes.of(tile)
    if name in BITWISE or number.type == ir.Number("bool"):
        return tile
    if dtypes.always(dtype, "uint32"):  # the targets would keep it at 32 bits
        return wide_enough(tile, number)
    if number.type != ir.Number("int") and dtypes.may_be(dtype, *_NARROW_FLOATS):
        wide = dtypes.promote(dtype, dtypes.FLOAT32) if dtypes.may_be(dtype, "float64") else dtypes.FLOAT32
        return build.cast(tile, wide)
    if dtypes.always(dtype, *_NARROW_INTEGERS):
        return build.cast(tile, dtypes.INT32)
    is_alike_in_any_width = name in static.COMPARISONS and static.literal(number) in range(128)
    if dtypes.may_be(dtype, *_NARROW_INTEGERS) and not is_alike_in_any_width and number.type == ir.Number("int"):
        return build.cast(tile, dtypes.mix(dtype, dtypes.INT32))
    return tile


def _matched(name: str, a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr, ir.Expr | None]:
    """The operands as the IR should promote them, and the result's dtype if that has no arithmetic."""
    if static.is_static(a) != static.is_static(b):
        a, b = (a, _beside_number(name, b, a)) if static.is_static(a) else (_beside_number(name, a, b), b)
    names = [static.literal(dtypes.of(each)) for each in (a, b) if not static.is_static(each)]
    if names and None not in names:
        common = _common(names[0], names[-1])
        wide = static.literal(dtypes.with_arithmetic(dtypes.named(common)))
        if dtypes.promoted(names[0], names[-1]) != wide:
            a, b = (each if static.is_static(each) else build.cast(each, dtypes.named(wide)) for each in (a, b))
        if wide != common:
            return a, b, dtypes.named(common)
    elif any(name in dtypes.NARROW for name in names):
        return _matched(name, *(build.cast(each, dtypes.with_arithmetic(dtypes.of(each))) for each in (a, b)))
    elif len(names) == 2 and dtypes.may_mix(dtypes.of(a), dtypes.of(b)):
        shared = dtypes.mix(dtypes.of(a), dtypes.of(b))
        a, b = build.cast(a, shared), build.cast(b, shared)
    for position, (constant, other) in enumerate(((a, b), (b, a))):
        number, dtype = _plain(constant), dtypes.of(constant)
        is_alike = not static.is_static(other) and dtypes.equal(dtypes.of(other), dtype)
        if number is not None and is_alike and _survives(number, dtype):
            return (a, number, None) if position else (number, b, None)
    return a, b, None


def binary(name: str, x: Value, y: Value) -> ir.Expr:
    a, b = as_number(x), as_number(y)
    if static.is_static(a) and static.is_static(b) and name in static.FOLDERS:
        return static.fold(build.elementwise(name, a, b))
    if (
        name in ("add", "mul")
        and dtypes.always(build.operand_dtype(a, b), "int32")
        and static.is_static(a) != (static.is_static(b))
    ):
        tile = b if static.is_static(a) else a
        if dtypes.always(dtypes.of(tile), "int32"):
            return build.index(name, a, b)
    if static.is_static(a) and static.is_static(b):
        a = build.as_tile(a)
    a, b, narrow = _matched(name, a, b)
    if name == "truediv" and dtypes.always(build.operand_dtype(a, b), "bool", *dtypes.INTEGERS):
        raise Unsupported("TileLang has no `/` for integers", "T104")
    result = build.elementwise(name, a, b)
    return cast(result, narrow) if narrow and name not in static.COMPARISONS else result


def unary(name: str, x: Value) -> ir.Expr:
    value = as_number(x)
    if name == "not":
        return build.negate(value) if static.is_static(value) else negation(condition(value))
    if name == "neg" and (number := _plain(value)) is not None and dtypes.always(dtypes.of(value), *dtypes.FLOATS):
        return build.full((), static.fold(build.elementwise("neg", number)), dtypes.of(value))
    if static.is_static(value) and name in static.FOLDERS:
        return static.fold(build.elementwise(name, value))
    if rules("ops")[name]["result"] == "float" and static.is_static(value):
        value = build.cast(value, dtypes.FLOAT32)
    if dtypes.always(dtypes.of(value), *dtypes.FP8, *dtypes.NARROW):
        wide = build.elementwise(name, build.cast(value, dtypes.with_arithmetic(dtypes.of(value))))
        return wide if name == "isnan" else cast(wide, dtypes.of(value))
    return build.elementwise(name, value)


def negation(test: ir.Expr) -> ir.Expr:
    opposite = build.negate(test)
    is_not = isinstance(opposite, ir.Op) and opposite.name == "not" and build.shape_of(test)
    return build.elementwise("invert", test) if is_not else opposite


def condition(x: Value) -> ir.Expr:
    value = as_number(x)
    if static.is_static(value) or dtypes.always(dtypes.of(value), "bool"):
        return value
    return binary("ne", value, static.ZERO)


def alike(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """The two sides of a compile-time choice, with one type."""
    if static.is_static(a) and static.is_static(b):
        return a, b
    if not (a.type == b.type and dtypes.equal(dtypes.of(a), dtypes.of(b))):  # or float8 would be widened
        a, b, _ = _matched("where", a, b)
    dtype, shape = build.operand_dtype(a, b), build.broadcast_shape(build.shape_of(a), build.shape_of(b))
    a, b = (build.broadcast(as_tile(each, dtype), shape) for each in (a, b))
    return a, b


def choose(test: Value, x: Value, y: Value, /) -> ir.Expr:
    test, a, b = condition(test), as_number(x), as_number(y)
    if not static.is_static(test):
        a, b, narrow = _matched("where", a, b)
        if (number := _plain(b)) is not None and static.is_static(a) and dtypes.always(dtypes.of(b), "float32"):
            b = number if number.type == ir.Number("float") else b
        return build.cast(build.where(test, a, b), narrow) if narrow else build.where(test, a, b)
    if isinstance(known := static.resolve(test), ir.Const):
        return a if known.value else b
    a, b = alike(a, b)
    return static.choose(test, a, b) if static.is_static(a) else ir.Op("select", (test, a, b), a.type)


def _cast(value: Value, dtype: Value, **options: Any) -> ir.Expr:
    if options:
        raise Unsupported(f"a conversion with `{next(iter(options))}=` has no counterpart", "T102")
    return cast(as_number(value), as_dtype(dtype))


def _reinterpret(value: Value, dtype: Value) -> ir.Expr:
    value, dtype = (dtype, value) if is_dtype(value) else (value, dtype)
    tile, target = build.as_tile(as_number(value)), as_dtype(dtype)
    return build.op("bitcast", (tile, target), ir.Tile(target, build.shape_of(tile)))


def constant(value: Value, dtype: Value = None) -> ir.Expr:
    return as_number(value) if dtype is None else cast(as_number(value), as_dtype(dtype))


def _limit(which: str) -> Callable[[Value], ir.Expr]:
    def limit(dtype: Value) -> ir.Expr:
        import ml_dtypes  # it brings NumPy, which a draft otherwise does without

        name = as_literal(as_dtype(dtype), "this dtype")
        if name == "bfloat16":  # TileLang gives it float32's limits, which round to infinity
            return build.full((), static.const(math.inf if which == "max" else -math.inf), dtypes.named(name))
        kind = getattr(ml_dtypes, name, name)
        number = float(getattr(ml_dtypes.finfo(kind), which)) if name in dtypes.FLOATS else None
        return build.full((), static.const(number or int(getattr(ml_dtypes.iinfo(kind), which))), dtypes.named(name))

    return limit


def _power(x: Value, y: Value) -> ir.Expr:
    base, exponent = as_number(x), as_number(y)
    times = static.literal(exponent)
    if type(times) is int and 0 < times <= _MAX_UNROLLED_POWER and not static.is_static(base):
        return reduce(lambda a, b: binary("mul", a, b), [base] * times)
    return binary("pow", base, exponent)


def _fma(x: Value, y: Value, z: Value) -> ir.Expr:
    unfused = binary("add", binary("mul", x, y), z)
    if static.is_static(unfused) or not dtypes.may_be(dtypes.of(unfused), *dtypes.FLOATS):
        return unfused
    shape, dtype = build.shape_of(unfused), dtypes.of(unfused)
    return build.elementwise("fma", *(build.broadcast(as_tile(as_number(each), dtype), shape) for each in (x, y, z)))


def _in_float32(function: Callable[[ir.Expr], ir.Expr]) -> Callable[..., ir.Expr]:
    """For a function that is written out here with float constants, and keeps its operand's dtype."""

    def wrapped(x: Value) -> ir.Expr:
        value = build.as_tile(as_number(x))
        result = function(_beside_number("add", value, static.const(0.5)))
        return build.cast(result, dtypes.to_float(dtypes.of(value)))

    return wrapped


def _sigmoid(x: ir.Expr) -> ir.Expr:
    return binary("truediv", static.ONE, binary("add", static.ONE, unary("exp", unary("neg", x))))


def _trunc(x: ir.Expr) -> ir.Expr:
    return choose(binary("lt", x, static.ZERO), unary("ceil", x), unary("floor", x))


def _copysign(x1: Value, x2: Value) -> ir.Expr:
    size = unary("abs", x1)
    sign = _reinterpret(build.cast(as_number(x2), dtypes.FLOAT32), dtypes.INT32)
    return choose(binary("lt", sign, static.ZERO), unary("neg", size), size)


def _round(x: Value, rounding_mode: Value = None) -> ir.Expr:
    mode = "ties-to-even" if rounding_mode is None else as_literal(rounding_mode, "the rounding mode")
    value = build.as_tile(as_number(x))
    if dtypes.always(dtypes.of(value), "bool", *dtypes.INTEGERS):
        return value
    return _in_float32(lambda wide: build.elementwise("round" if mode == "ties-to-even" else "round_away", wide))(value)


def _folded(name: str) -> Callable[..., ir.Expr]:
    return lambda *args: reduce(lambda a, b: binary(name, a, b), args[1:], as_number(args[0]))


def _elementwise(name: str, arity: int) -> Callable[..., ir.Expr]:
    return (lambda a, b: binary(name, a, b)) if arity == 2 else (lambda x: unary(name, x))


_INFINITY = static.const(math.inf)
API: dict[str, Callable[..., Value]] = {
    **{
        spelling: _elementwise(name, row["arity"])
        for name, row in rules("ops").items()
        if isinstance(spelling := row.get("tilelang"), str) and "arity" in row
    },
    **{name: _elementwise(op, rules("ops")[op]["arity"]) for name, op in rules("tilelang")["synonyms"].items()},
    **dict.fromkeys(("if_then_else", "Select"), choose),
    "cast": _cast,
    "Cast": lambda dtype, value: _cast(value, dtype),
    "IntImm": lambda dtype, value: _cast(value, dtype),
    "FloatImm": lambda dtype, value: _cast(value, dtype),
    "reinterpret": _reinterpret,
    "infinity": lambda dtype: build.full((), _INFINITY, as_dtype(dtype)),
    "max_value": _limit("max"),
    "min_value": _limit("min"),
    "pow": _power,
    "clamp": lambda dst, min_val, max_val: binary("min", binary("max", dst, min_val), max_val),
    "sigmoid": _in_float32(_sigmoid),
    "trunc": _in_float32(_trunc),
    "round": _round,
    "nearbyint": _round,
    "exp10": _in_float32(lambda x: binary("pow", static.const(10.0), x)),
    "log10": _in_float32(lambda x: binary("mul", unary("log2", x), static.const(math.log10(2)))),
    "fma": _fma,
    "copysign": _copysign,
    "isinf": lambda x: binary("eq", unary("abs", x), _INFINITY),
    "isfinite": lambda x: binary("lt", unary("abs", x), _INFINITY),
    "And": lambda a, b: binary("and", condition(a), condition(b)),
    "Or": lambda a, b: binary("or", condition(a), condition(b)),
    "Not": lambda a: unary("not", a),
    "likely": as_number,
}
BUILTINS: dict[str, Callable[..., Value]] = {
    "min": _folded("min"),
    "max": _folded("max"),
    "abs": lambda x: unary("abs", x),
}
# The functions whose operands all take one dtype.
PROMOTING = (
    *(API[name] for name in ("min", "max", "clamp", "floordiv", "floormod", "truncdiv", "truncmod")),
    *BUILTINS.values(),
)


def neutral(name: str, dtype: ir.Expr) -> ir.Expr:
    """What leaves a sum, a maximum or a minimum as it is."""
    if name == "add":
        return static.ZERO
    if isinstance(dtype, ir.Const) and dtype.value not in dtypes.FLOATS:
        return _limit("min" if name == "max" else "max")(dtype)
    return static.const(-math.inf if name == "max" else math.inf)
