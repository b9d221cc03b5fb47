"""GELU. It often ends a matrix product, whose block does nothing else meanwhile, so each instruction counts."""

import math

from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.scalars import wide
from translate.compiler.ir import dtypes

# A fit of log2(P(X > t)) for the normal distribution, highest power first. It falls for all t > 0, and so ends at zero.
_LOG_TAIL = (-6e-7, 1.304263e-5, -6.4632958e-5, -4.1746213e-4, 7.4058597e-3, -5.2710725e-2, -0.45914724, -1.1511108, -1)
_GELU_SLOPE, _GELU_CUBE = 2 * math.sqrt(2 / math.pi), 0.044715
_LOG2_E = math.log2(math.e)


def _normal_share(g: Builder, x: Node) -> Node:
    """The normal distribution's function. For a half type, the fit has bits to spare."""
    f, value = g.map, g.cast(x, wide(x.dtype))
    if x.dtype not in dtypes.HALVES:
        return f("mul", f("add", f("erf", f("mul", value, math.sqrt(0.5))), 1), 0.5)
    distance = f("abs", value)
    exponent = g.cast(_LOG_TAIL[0], value.dtype)
    for coefficient in _LOG_TAIL[1:]:
        exponent = f("sub" if coefficient < 0 else "add", f("mul", exponent, distance), abs(coefficient))
    tail = f("fast_exp2", exponent)
    return f("where", f("lt", value, 0), tail, f("sub", 1, tail))


def _normal_density(g: Builder, x: Node) -> Node:
    f, value = g.map, g.cast(x, wide(x.dtype))
    power, slope = ("fast_exp2", -0.5 * _LOG2_E) if x.dtype in dtypes.HALVES else ("exp", -0.5)
    return f("mul", f(power, f("mul", f("mul", value, value), slope)), 1 / math.sqrt(2 * math.pi))


def _tanh_share(g: Builder, x: Node) -> Node:
    """(1 + tanh(u)) / 2 is the sigmoid of 2 * u. What the fast forms flush, that sum would have lost anyway."""
    f, value = g.map, g.cast(x, wide(x.dtype))
    is_half = x.dtype in dtypes.HALVES
    power, divide, slope = (
        ("fast_exp2", "fast_div", _GELU_SLOPE * _LOG2_E) if is_half else ("exp", "truediv", _GELU_SLOPE)
    )
    exponent = f("mul", value, f("sub", f("mul", f("mul", value, value), -slope * _GELU_CUBE), slope))
    return f(divide, 1, f("add", 1, f(power, exponent)))


@lowers("gelu")
def _gelu(g: Builder, out: Result, x: Node, approximate: str = "none") -> Node:
    value = g.cast(x, wide(x.dtype))
    return g.map("mul", value, _tanh_share(g, x) if approximate == "tanh" else _normal_share(g, x))


@lowers("gelu_backward")
def _gelu_backward(g: Builder, out: Result, grad: Node, x: Node, approximate: str = "none") -> Node:
    f, value = g.map, g.cast(x, wide(x.dtype))
    if approximate == "tanh":
        share = _tanh_share(g, x)
        slope = f("add", f("mul", f("mul", value, value), 3 * _GELU_SLOPE * _GELU_CUBE), _GELU_SLOPE)
        density = f("mul", f("mul", share, f("sub", 1, share)), slope)
    else:
        share, density = _normal_share(g, x), _normal_density(g, x)
    return f("mul", f("add", share, f("mul", value, density)), grad)
