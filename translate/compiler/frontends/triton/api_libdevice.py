"""NVIDIA's libdevice as Triton has it, and the functions of `tl` that are rounded or widened in a way of their own."""

import math

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler, RepeatsOperands
from translate.compiler.frontends.python.evaluator.operands import as_operand
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton import api_math
from translate.compiler.frontends.triton.api_math import as_tensor
from translate.compiler.frontends.triton.arithmetic import in_common, untyped
from translate.compiler.ir import build, dtypes, ptx, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_SAME_NAME = (
    *("exp2", "log", "log2", "log10", "log1p", "expm1", "rsqrt", "cbrt", "pow", "hypot", "erf"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2"),
    *("abs", "floor", "ceil", "trunc", "copysign", "fmod", "isnan"),
)
_RENAMED = {"rint": "round", "nearbyint": "round", "round": "round_away", "rsqrt_rn": "rsqrt"}
_ROUGH = ("log", "log2", "log10", "sin", "cos", "tan", "tanh", "pow")  # the output has the accurate form of these
_DIRECTIONS = {"rz": "rtz", "ru": "up", "rd": "down"}
_TO_WHOLE = {"rn": "round", "rz": "trunc", "ru": "ceil", "rd": "floor"}
_BITCASTS = {
    **dict.fromkeys(("int_as_float", "uint_as_float"), "float32"),
    "float_as_int": "int32",
    "float_as_uint": "int32",  # so Triton declares it
    "longlong_as_double": "float64",
    "double_as_longlong": "int64",
}


def _operands(values: tuple[Value, ...], count: int) -> list[ir.Expr]:
    """A number stays plain beside a tile."""
    if len(values) != count:
        raise Unsupported(f"this function takes {count} operands", "T104")
    numbers = [untyped(as_operand(value)) for value in values]
    return list(map(as_tensor, values)) if all(map(static.is_static, numbers)) else numbers


def _function(name: str, **options: bool) -> Handler:
    return lambda *args: build.elementwise(name, *_operands(args, rules("ops")[name]["arity"]), **options)


def _rounded(name: str, mode: str) -> Handler:
    """Where it rounds to nearest, the target's compiler may still fuse a product with a sum."""
    op = "truediv" if name == "div" else name

    def handler(*args: Value) -> Value:
        operands = _operands(args, rules("ops")[op]["arity"])
        nearest = build.elementwise(op, *operands, exact=name in ("div", "sqrt"))
        if mode == "rn":
            return nearest
        tiles = (build.cast(each, dtypes.of(nearest)) for each in operands)
        return build.op("directed", (static.const(name), static.const(_DIRECTIONS[mode]), *tiles), nearest.type)

    return handler


def _reciprocal(mode: str) -> Handler:
    return lambda x: _rounded("div", mode)(static.const(1.0), x)


def _to_int32(name: str) -> Handler:
    return RepeatsOperands(lambda x: ptx.saturated(build.elementwise(name, as_tensor(x)), "int32"))


def _to_int64(name: str) -> Handler:
    return lambda x: build.cast(build.elementwise(name, as_tensor(x)), dtypes.INT64)


def _bitcast(dtype: str) -> Handler:
    return lambda x: api_math.cast(x, dtypes.named(dtype), bitcast=True)


def _count(name: str, x: Value) -> ir.Expr:
    value = as_tensor(x)
    return build.op(name, (value,), ir.Tile(dtypes.INT32, build.shape_of(value)))


def _first_set(x: Value) -> Value:
    """Counted from 1, and 0 if no bit is set."""
    value = as_tensor(x)
    up_to_it = build.elementwise("xor", value, build.elementwise("sub", value, static.ONE, wrapping=True))
    return build.where(build.elementwise("eq", value, static.ZERO), static.ZERO, _count("popcount", up_to_it))


def _beside_infinity(relation: str) -> Handler:
    return lambda x: build.elementwise(relation, build.elementwise("abs", as_tensor(x)), static.const(math.inf))


def _signbit(x: Value) -> Value:
    sign = build.elementwise("copysign", static.const(1.0), as_tensor(x))
    return build.cast(build.elementwise("lt", sign, static.ZERO), dtypes.INT32)


def _exp10(x: Value) -> Value:
    return build.elementwise("pow", static.const(10.0), as_tensor(x))


def _saturate(x: Value) -> Value:
    return build.elementwise("min", build.elementwise("max", as_tensor(x), static.const(0.0)), static.const(1.0))


def umulhi(x: Value, y: Value) -> Value:
    a, b = in_common(as_tensor(x), as_tensor(y), is_bitwise=True)
    dtype = build.operand_dtype(a, b)
    kind = ir.Tile(dtype, build.broadcast_shape(build.shape_of(a), build.shape_of(b)))
    return build.op("mul_high", (build.cast(a, dtype), build.cast(b, dtype)), kind)


_LIBDEVICE: dict[str, Handler] = {
    **{name: _function(name) for name in _SAME_NAME},
    **{name: _function(op) for name, op in _RENAMED.items()},
    **{f"fast_{name}f": _function(name) for name in _ROUGH},
    **{name: _function(name, exact=True) for name in ("exp", "sqrt")},
    "fast_expf": api_math.API["exp"],
    "fast_dividef": _function("truediv", approximate=True),
    **dict.fromkeys(("exp10", "fast_exp10f"), _exp10),
    **dict.fromkeys(("fma", "fma_rn"), api_math.fma),
    **{f"{name}_{mode}": _rounded(name, mode) for name in ("add", "sub", "mul", "div", "sqrt") for mode in _TO_WHOLE},
    **{f"rcp_{mode}": _reciprocal(mode) for mode in _TO_WHOLE},
    **{f"float2int_{mode}": _to_int32(name) for mode, name in _TO_WHOLE.items()},
    **{name: _bitcast(dtype) for name, dtype in _BITCASTS.items()},
    "llrint": _to_int64("round"),
    "llround": _to_int64("round_away"),
    "isinf": _beside_infinity("eq"),
    **dict.fromkeys(("finitef", "isfinited"), _beside_infinity("lt")),
    "signbit": _signbit,
    "saturatef": _saturate,
    "popc": lambda x: _count("popcount", x),
    "clz": lambda x: _count("leading_zeros", x),
    "ffs": RepeatsOperands(_first_set),
}
API: dict[str, Handler] = {
    **{f"libdevice.{name}": handler for name, handler in _LIBDEVICE.items()},
    "umulhi": umulhi,
    "div_rn": lambda x, y: _LIBDEVICE["div_rn"](x, y),
    "sqrt_rn": lambda x: _LIBDEVICE["sqrt_rn"](x),
}
