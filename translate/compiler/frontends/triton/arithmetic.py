"""Triton's operators, with its rules of promotion and division made explicit."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.operands import as_operand
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton.values import Pointer, as_pointer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

WHOLE = ("bool", *dtypes.INTEGERS)
_BITWISE = ("and", "or", "xor", "lshift", "rshift")
_ON_FLAGS = {"add": "xor", "sub": "xor", "mul": "and", "max": "or", "min": "and"}  # int1 has one bit


def typed(number: ir.Expr) -> ir.Expr:
    """A number with the dtype that Triton gives it where it stands alone."""
    if not isinstance(number.type, ir.Number):
        return number
    value, dtype = static.literal(number), dtypes.of(number)
    if type(value) is int and (2**31 <= value < 2**32 or value >= 2**63):
        dtype = dtypes.named("uint32" if value < 2**32 else "uint64")
    elif type(value) is float and 0 < abs(value) < float("inf"):
        is_single = static.LEAST_NORMAL <= abs(value) <= static.to_float32(3.4028235e38)
        dtype = dtypes.FLOAT32 if is_single else dtypes.named("float64")
    return build.full((), number, dtype)


def untyped(value: ir.Expr) -> ir.Expr:
    """The inverse of `typed`. Any other value stays as it is."""
    match value:
        case ir.Op(name="full", args=(_, ir.Expr(type=ir.Number()) as number, _)) if typed(number) == value:
            return number
    return value


def is_among(dtype: ir.Expr, names: Iterable[str]) -> ir.Expr:
    """A compile-time test of a dtype, by the fewest comparisons."""
    possible = [name for name in dtypes.ALL if dtypes.may_be(dtype, name)]
    among = [name for name in possible if name in set(names)]
    others = [name for name in possible if name not in among]
    if not (among and others):
        return static.const(bool(among))
    compare, join, listed = ("eq", "logical_or", among) if len(among) <= len(others) else ("ne", "logical_and", others)
    result = build.elementwise(compare, dtype, dtypes.named(listed[0]))
    for name in listed[1:]:
        result = build.elementwise(join, result, build.elementwise(compare, dtype, dtypes.named(name)))
    return result


def either(test: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """One of two dtypes, in its simplest spelling."""
    chosen = static.fold(ir.Op("select", (test, a, b), ir.DType()))
    if len(possible := dtypes.choices(chosen)) == 1:
        return dtypes.named(*possible)
    return next((side for side in (a, b) if dtypes.equal(chosen, side)), chosen)


def with_float32_for(dtype: ir.Expr, names: Iterable[str], otherwise: ir.Expr | None = None) -> ir.Expr:
    """float32 where the dtype is one of these."""
    result = either(is_among(dtype, names), dtypes.FLOAT32, otherwise or dtype)
    widened = dtypes.promote(dtype, dtypes.FLOAT32)
    return (
        widened
        if isinstance(result, ir.Op) and not dtypes.may_be(dtype, *WHOLE) and dtypes.equal(result, widened)
        else result
    )


def in_common(a: ir.Expr, b: ir.Expr, is_bitwise: bool = False) -> tuple[ir.Expr, ir.Expr]:
    """Two operands, cast where the IR would not promote them as Triton does."""
    a, b = _beside(a, b), _beside(b, _beside(a, b))
    if static.is_static(a) or static.is_static(b):
        return a, b
    x, y = dtypes.of(a), dtypes.of(b)
    if dtypes.always(x, *dtypes.FP8) != dtypes.always(y, *dtypes.FP8):
        a, b = (_from_float8(each, other) for each, other in ((a, y), (b, x)))
    elif dtypes.always(x, *WHOLE) and not is_bitwise:
        b = _beside_integers(b, x)
    elif dtypes.always(y, *WHOLE) and not is_bitwise:
        a = _beside_integers(a, y)
    elif not is_bitwise and dtypes.may_widen(x, y):
        b = build.cast(b, dtypes.widen(x, y))
    # Two open dtypes that do not mix are left to fail to compile, since casts would crowd every plain op.
    is_known = any(dtypes.always(each, *dtypes.UNSIGNED) or dtypes.always(each, *dtypes.HALVES) for each in (x, y))
    x, y = dtypes.of(a), dtypes.of(b)
    if (is_known or is_bitwise) and dtypes.may_mix(x, y):
        common = dtypes.mix(x, y)
        return build.cast(a, common), build.cast(b, common)
    return a, b


def _beside_integers(value: ir.Expr, integer: ir.Expr) -> ir.Expr:
    """bfloat16 becomes float32 there, and data that is unsigned mixes with what is signed."""
    dtype = dtypes.of(value)
    if not dtypes.may_be(dtype, "bfloat16"):
        return value
    mixed = dtypes.mix(dtype, integer) if dtypes.may_mix(dtype, integer) else dtype
    return build.cast(value, with_float32_for(dtype, ["bfloat16"], mixed))


def _from_float8(value: ir.Expr, other: ir.Expr) -> ir.Expr:
    if not dtypes.always(dtypes.of(value), *dtypes.FP8):
        return value
    return build.cast(value, other if dtypes.always(other, "float16") else dtypes.FLOAT32)


def _beside(value: ir.Expr, other: ir.Expr) -> ir.Expr:
    """A typed number is left plain, if it would take the same dtype from the other operand."""
    number = untyped(value)
    if number is value or static.is_static(other) or dtypes.may_be(dtypes.of(other), "bfloat16", *dtypes.UNSIGNED):
        return value
    return number if dtypes.equal(build.operand_dtype(other, number), build.operand_dtype(other, value)) else value


def as_compared(value: ir.Expr, other: ir.Expr) -> ir.Expr:
    """A comparison, a minimum and a maximum type their numbers. That cannot show in one that every dtype holds."""
    number = static.literal(untyped(value))
    if type(number) is int and 0 <= number < 128:
        return untyped(value)
    is_short = number in (0, 0.5, 1, -1, 2, float("inf"), -float("inf"))
    if is_short and (type(number) is float or not dtypes.may_be(dtypes.of(other), "bool", *dtypes.UNSIGNED)):
        return untyped(value)
    return typed(value)


def apply(name: str, *values: Value, **options: Any) -> ir.Expr:
    """An elementwise op of rules/ops.toml, on tiles and numbers."""
    args = [as_operand(value) for value in values]
    numbers = [untyped(arg) for arg in args]
    if all(map(static.is_static, numbers)):
        if numbers == args:
            return _on_numbers(name, args)
        if name not in ("floordiv", "mod") or all((static.literal(each) or -1) > 0 for each in numbers):
            return _typed_result(_on_numbers(name, numbers))
        args = list(map(typed, args))
    if len(args) == 1:
        return _unary(name, args[0], **options)
    if len(args) > 2:
        return build.elementwise(name, *args, **options)
    return _binary(name, *args, **options)


def _on_numbers(name: str, args: list[ir.Expr]) -> ir.Expr:
    result = build.elementwise(name, *args)
    return static.fold(result) if name == "neg" and isinstance(args[0], ir.Const) else result


def _typed_result(number: ir.Expr) -> ir.Expr:
    return number if number.type == ir.Number("bool") else typed(number)


def _unary(name: str, value: ir.Expr, **options: Any) -> ir.Expr:
    if name == "not":
        flag = build.cast(value, dtypes.BOOL)
        return build.elementwise("invert", flag) if build.shape_of(flag) else build.negate(flag)
    if name == "neg" and dtypes.always(dtypes.of(value), "bool"):
        return value
    return build.elementwise(name, value, **options)


def _binary(name: str, a: ir.Expr, b: ir.Expr, **options: Any) -> ir.Expr:
    if name in static.COMPARISONS:
        a, b = as_compared(a, b), as_compared(b, a)
    if name == "truediv":
        return build.elementwise(name, *_for_division(a, b), **options)
    if name == "add" and (product := _accumulated(a, b) or _accumulated(b, a)):
        return product
    a, b = in_common(a, b, is_bitwise=name in (*_BITWISE, "floordiv"))
    dtype = build.operand_dtype(a, b)
    if not dtypes.choices(dtype):
        raise Unsupported("these operands have no common dtype", "T104")
    if dtypes.always(dtype, "bool"):
        name = _ON_FLAGS.get(name, name)
    elif name == "mod" and dtypes.always(dtype, *dtypes.FLOATS):
        return _float_remainder(*_for_division(a, b))
    elif name in ("floordiv", "mod") and not dtypes.always(dtype, *dtypes.UNSIGNED):
        name = "trunc_div" if name == "floordiv" else "trunc_mod"
    return build.elementwise(name, a, b, **options)


def _for_division(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """It is in float32, unless an operand is float64."""
    a, b = _beside(a, b), _beside(b, _beside(a, b))
    tiles = [each for each in (a, b) if not static.is_static(each)]
    if any(dtypes.always(dtypes.of(each), "float32", "float64") for each in tiles):
        return in_common(a, b)
    if all(dtypes.always(dtypes.of(each), *dtypes.SIGNED) for each in tiles):
        return a, b
    return (widened(a), b) if tiles[0] is a else (a, widened(b))


def widened(value: ir.Expr) -> ir.Expr:
    """As float32, unless it is float64."""
    dtype = dtypes.of(value)
    return build.cast(
        value, dtypes.promote(dtype, dtypes.FLOAT32) if dtypes.may_be(dtype, "float64") else dtypes.FLOAT32
    )


def _float_remainder(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """It takes the sign of the dividend."""
    size = build.elementwise("mod", build.elementwise("abs", a), build.elementwise("abs", b))
    return build.where(build.as_tile(build.elementwise("lt", a, static.ZERO)), build.elementwise("neg", size), size)


def _accumulated(total: ir.Expr, product: ir.Expr) -> ir.Expr | None:
    """`total + tl.dot(a, b)` is one product, as Triton's compiler also makes it."""
    match product:
        case ir.Op(name="dot", args=(a, b, ir.Op(name="full", args=(_, static.ZERO, _)))):
            is_alike = static.same_shape(build.shape_of(total), build.shape_of(product))
            if is_alike and dtypes.equal(dtypes.of(total), dtypes.of(product)):
                return replace(product, args=(a, b, total), type=total.type)
    return None


def operator(name: str, *values: Value) -> Value:
    """As `apply`, and of pointers too."""
    pointers = [as_pointer(value) for value in values]
    if not any(pointers):
        return apply(name, *values)
    match name, pointers:
        case "add" | "sub", [Pointer() as pointer, None]:
            return moved(pointer, as_operand(values[1]), name)
        case "add", [None, Pointer() as pointer]:
            return moved(pointer, as_operand(values[0]))
    raise Unsupported("a pointer can only have an integer added or subtracted; its address cannot be read", "T102")


def moved(pointer: Pointer, distance: ir.Expr, direction: str = "add") -> Pointer:
    """An address is a sum in 64 bits, whatever the dtypes of its terms."""
    offset, distance = pointer.offset, untyped(distance)
    if static.literal(distance) == 0:
        return pointer
    if dtypes.may_be(dtypes.of(distance), "bool", *dtypes.UNSIGNED) and not static.is_static(distance):
        distance = build.cast(distance, dtypes.INT64)
    if offset == static.ZERO:
        return pointer.at(distance if direction == "add" else build.elementwise("neg", distance))
    is_wide = [not static.is_static(each) and dtypes.always(dtypes.of(each), "int64") for each in (offset, distance)]
    if not any(is_wide) and not static.is_static(offset):
        offset = build.cast(offset, dtypes.INT64)
    elif not any(is_wide) and not static.is_static(distance):
        distance = build.cast(distance, dtypes.INT64)
    return pointer.at(build.elementwise(direction, offset, distance))
