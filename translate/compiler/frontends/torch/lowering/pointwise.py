"""Elementwise ops."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.conversions import converted
from translate.compiler.frontends.torch.lowering.table import LOWERINGS, Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder, Value
from translate.compiler.graph.graph import HostNumber, Node
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import Size, product
from translate.compiler.ir import dtypes

_SAME_NAME = ("exp", "exp2", "log", "log2", "log1p", "sqrt", "rsqrt", "erf", "neg", "abs")
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "atan2")
_IR_NAMES = {
    **{name: name for name in (*_SAME_NAME, *_TRIGONOMETRIC)},
    "maximum": "max",
    "minimum": "min",
    "clamp_min": "max",
    "clamp_max": "min",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "invert",
}
# erfc(x) * exp(x * x) * (1 + 2 * x) as a polynomial in (x - 4) / (x + 4), from the highest power down. Each is
# Chebyshev's interpolation, from 0 to where the dtype underflows.
_ERFC = {
    "float32": """
        7.42842785e-4 6.5980025e-3 -0.0162923571 0.0363834737 -0.0665093782 0.0938634879 -0.10100143 0.068088399
        0.0153775926 -0.139620936 1.23299513
    """,
    "float64": """
        1.263782858042137e-09 1.868487385473519e-09 -1.4091982822555755e-08 -1.799947545903142e-08
        1.1005996198640057e-07 7.471952780500971e-08 -8.254699744871162e-07 2.9377854943443786e-07
        5.709784760966506e-06 -1.1222046316669005e-05 -2.439924428312988e-05 0.00015062169704678355
        -0.00019925668432389153 -0.0007577732973669146 0.005031969975753176 -0.01619773405599449 0.03716751553777026
        -0.0663303658124095 0.09373283499833023 -0.10103906603629459 0.06809705425469323 0.015379652102619558
        -0.13962111684056253 1.2329951186255526
    """,
}


def _plain(op: str, dtype: str = "") -> Callable[..., Node]:
    return lambda g, out, *values: g.map(op, *values, dtype=dtype or out.dtype)


def _comparison(op: str) -> Callable[..., Node]:
    return lambda g, out, a, b: g.map(op, *(converted(g, each, _common(a, b)) for each in (a, b)))


def _common(a: Node, b: Value) -> str:
    """The dtype to compare in. A number, or a tensor with no axes, counts only if it is of a higher kind."""
    if not isinstance(b, Node):
        if isinstance(b, float | HostNumber):
            return dtypes.promoted(a.dtype, 0.0) or a.dtype
        return dtypes.promoted(a.dtype, b if isinstance(b, bool) else 0) or a.dtype
    if bool(a.shape) != bool(b.shape) and dtypes.category(a.dtype) == dtypes.category(b.dtype):
        return a.dtype if a.shape else b.dtype
    return dtypes.promoted(a.dtype, b.dtype) or ("float32" if a.dtype in dtypes.FLOATS else "int64")


def _formula(name: str, formula: Callable[..., Node]) -> None:
    """`formula` takes `Builder.map`, and operands in the result's dtype."""
    LOWERINGS[name] = lambda g, out, *values: formula(g.map, *(g.cast(each, out.dtype) for each in values))


LOWERINGS |= {name: _plain(op) for name, op in _IR_NAMES.items()}
LOWERINGS |= {f"logical_{op}": _plain(op, "bool") for op in ("and", "or", "xor")}
LOWERINGS |= {op: _comparison(op) for op in ("lt", "le", "gt", "ge", "eq", "ne")}
LOWERINGS |= {"logical_not": _plain("invert", "bool"), "where": _plain("where")}
_formula("reciprocal", lambda f, x: f("truediv", 1, x))
_formula("sigmoid", lambda f, x: f("truediv", 1, f("add", 1, f("exp", f("neg", x)))))
_formula("relu", lambda f, x: f("max", x, 0))
_formula("expm1", lambda f, x: f("mul", f("tanh", f("mul", x, 0.5)), f("add", f("exp", x), 1)))
_formula("log10", lambda f, x: f("mul", f("log", x), 1 / math.log(10)))
_formula("atan", lambda f, x: f("atan2", x, 1))
_formula("asin", lambda f, x: f("atan2", x, f("sqrt", f("mul", f("sub", 1, x), f("add", 1, x)))))
_formula("acos", lambda f, x: f("atan2", f("sqrt", f("mul", f("sub", 1, x), f("add", 1, x))), x))
_formula("atanh", lambda f, x: f("mul", f("sub", f("log1p", x), f("log1p", f("neg", x))), 0.5))
_formula("sign", lambda f, x: f("sub", f("gt", x, 0), f("lt", x, 0), dtype=x.dtype))
LOWERINGS["sgn"] = LOWERINGS["sign"]


@lowers("erfc")
def _erfc(g: Builder, out: Result, given: Node) -> Node:
    """1 - erf(x) would lose the whole tail."""
    f, x = g.map, g.cast(given, wide(out.dtype))
    size = f("min", f("abs", x), 28)
    ratio = f("truediv", f("sub", size, 4), f("add", size, 4))
    first, *rest = map(float, _ERFC[x.dtype].split())
    total = g.fill((), first, x.dtype)
    for coefficient in rest:
        total = f("add", f("mul", total, ratio), coefficient)
    scaled = f("truediv", total, f("add", f("mul", size, 2), 1))
    tail = f("mul", scaled, f("exp", f("neg", f("mul", size, size))))
    return f("where", f("lt", x, 0), f("sub", 2, tail), tail)


@lowers("mish")
def _mish(g: Builder, out: Result, x: Node) -> Node:
    """tanh(log(1 + e)) is n / (n + 2), where n = e * (e + 2)."""
    power = g.map("exp", g.map("min", x, 20))
    n = g.map("mul", power, g.map("add", power, 2))
    return g.map("mul", x, g.map("truediv", n, g.map("add", n, 2)))


def _scaled(g: Builder, x: Value, alpha: Any, dtype: str) -> Value:
    return x if alpha == 1 else g.map("mul", x, alpha, dtype=dtype)


@lowers("add")
def _add(g: Builder, out: Result, a: Value, b: Value, alpha: Any = 1) -> Node:
    return g.map("or" if out.dtype == "bool" else "add", a, _scaled(g, b, alpha, out.dtype), dtype=out.dtype)


@lowers("sub")
def _sub(g: Builder, out: Result, a: Value, b: Value, alpha: Any = 1) -> Node:
    return g.map("sub", a, _scaled(g, b, alpha, out.dtype), dtype=out.dtype)


@lowers("rsub")
def _rsub(g: Builder, out: Result, a: Value, b: Value, alpha: Any = 1) -> Node:
    return _sub(g, out, b, a, alpha)


@lowers("mul")
def _mul(g: Builder, out: Result, a: Value, b: Value) -> Node:
    if b == 1:
        return g.cast(a, out.dtype)
    return g.map("and" if out.dtype == "bool" else "mul", a, b, dtype=out.dtype)


@lowers("pow")
def power(g: Builder, out: Result, base: Value, exponent: Value) -> Node:
    x = g.cast(base, out.dtype)
    if exponent == 0:
        return g.fill(x.shape, 1, x.dtype)
    if isinstance(exponent, int | float) and exponent in (1, 2, 3, 4):
        return reduce(lambda a, b: g.map("mul", a, b), [x] * int(exponent))
    if exponent in (0.5, -0.5):
        return g.map("sqrt" if exponent == 0.5 else "rsqrt", x)
    if exponent in (-1, -2) and out.dtype in dtypes.FLOATS:
        return g.map("truediv", 1, x if exponent == -1 else g.map("mul", x, x))
    if out.dtype in dtypes.FLOATS:
        return g.map("pow", x, exponent)
    if not isinstance(exponent, int) or exponent < 0:
        raise Unsupported("a power of integers needs a plain number as its exponent", "T102")
    root = power(g, out, x, exponent // 2)
    square = g.map("mul", root, root)
    return g.map("mul", square, x) if exponent % 2 else square


@lowers("clamp", "hardtanh")
def _clamp(g: Builder, out: Result, x: Node, low: Value | None = None, high: Value | None = None) -> Node:
    x = g.cast(x, out.dtype) if low is None else g.map("max", x, low, dtype=out.dtype)
    return x if high is None else g.map("min", x, high)


@lowers("masked_fill")
def _masked_fill(g: Builder, out: Result, x: Node, mask: Node, value: Value) -> Node:
    return g.map("where", mask, value, x, dtype=out.dtype)


@lowers("isnan")
def _isnan(g: Builder, out: Result, x: Node) -> Node:
    return g.map("isnan", x) if x.dtype in dtypes.FLOATS else g.fill(x.shape, False, "bool")


@lowers("bernoulli")
def _bernoulli(g: Builder, out: Result, x: Node, p: Any = None, generator: Any = None) -> Node:
    """Every kind of dropout comes down to this."""
    if not isinstance(p, float) or generator is not None:
        raise Unsupported("`bernoulli_` is supported with a plain probability, and torch's own generator", "T102")
    return g.cast(g.make(graph.Random, out.shape, "bool", _seed(g, out), probability=p), out.dtype)


@lowers("draw")
def _draw(g: Builder, out: Result) -> Node:
    return g.make(graph.Random, out.shape, "float32", _seed(g, out))


def _seed(g: Builder, out: Result) -> Node:
    g.sizes.at_most(product(out.shape), Size.of(2**31 - 1))
    g.seeds.append(graph.Input((Size.of(2),), "int32", name="seed"))
    return g.seeds[-1]
