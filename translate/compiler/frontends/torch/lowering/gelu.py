"""GELU. It often ends a matrix product, whose block does nothing else meanwhile, so each instruction counts."""

import math

from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.scalars import wide
from translate.compiler.ir import dtypes

_NORMAL_TAIL = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
_GELU_SLOPE, _GELU_CUBE = 2 * math.sqrt(2 / math.pi), 0.044715


def _normal_share(g: Builder, x: Node) -> Node:
    """The normal distribution's function. For a half type, Abramowitz and Stegun's 26.2.17 has bits to spare."""
    f, value = g.map, g.cast(x, wide(x.dtype))
    if x.dtype not in dtypes.HALVES:
        return f("mul", f("add", f("erf", f("mul", value, math.sqrt(0.5))), 1), 0.5)
    step = f("truediv", 1, f("add", f("mul", f("abs", value), 0.2316419), 1))
    total = f("mul", step, _NORMAL_TAIL[0])
    for coefficient in _NORMAL_TAIL[1:]:
        total = f("mul", f("add", total, coefficient), step)
    tail = f("mul", total, _normal_density(g, value))
    return f("where", f("lt", value, 0), tail, f("sub", 1, tail))


def _normal_density(g: Builder, x: Node) -> Node:
    return g.map("mul", g.map("exp", g.map("mul", g.map("mul", x, x), -0.5)), 1 / math.sqrt(2 * math.pi))


def _tanh_share(g: Builder, x: Node) -> Node:
    """(1 + tanh(u)) / 2 is the sigmoid of 2 * u, which takes half the instructions."""
    f = g.map
    exponent = f("mul", x, f("sub", f("mul", f("mul", x, x), -_GELU_SLOPE * _GELU_CUBE), _GELU_SLOPE))
    return f("truediv", 1, f("add", 1, f("exp", exponent)))


@lowers("gelu")
def _gelu(g: Builder, out: Result, x: Node, approximate: str = "none") -> Node:
    value = g.cast(x, wide(x.dtype))
    return g.map("mul", value, _tanh_share(g, value) if approximate == "tanh" else _normal_share(g, x))


@lowers("gelu_backward")
def _gelu_backward(g: Builder, out: Result, grad: Node, x: Node, approximate: str = "none") -> Node:
    f, value = g.map, g.cast(x, wide(x.dtype))
    if approximate == "tanh":
        share = _tanh_share(g, value)
        slope = f("add", f("mul", f("mul", value, value), 3 * _GELU_SLOPE * _GELU_CUBE), _GELU_SLOPE)
        density = f("mul", f("mul", share, f("sub", 1, share)), slope)
    else:
        share, density = _normal_share(g, x), _normal_density(g, value)
    return f("mul", f("add", share, f("mul", value, density)), grad)
