"""Quotients, remainders, rounding and shifts, by torch's rules."""

from collections.abc import Callable

from translate.compiler.frontends.torch.lowering.conversions import converted
from translate.compiler.frontends.torch.lowering.table import LOWERINGS, Result, lowers
from translate.compiler.graph.builder import Builder, Value
from translate.compiler.graph.graph import Node
from translate.compiler.ir import dtypes


def _truncated(g: Builder, x: Node) -> Node:
    return g.map("where", g.map("lt", x, 0), g.map("ceil", x), g.map("floor", x))


def _truncated_remainder(g: Builder, a: Node, b: Node) -> Node:
    """It has the sign of `a`, even if it is zero."""
    if a.dtype not in dtypes.FLOATS:
        return g.map("trunc_mod", a, b)
    size = g.map("mod", g.map("abs", a), g.map("abs", b))
    signed = g.map("where", g.map("lt", a, 0), g.map("neg", size), size)
    return g.map("where", g.map("eq", size, g.map("abs", a)), a, signed)


@lowers("fmod")
def _fmod(g: Builder, out: Result, a: Node, b: Value) -> Node:
    return _truncated_remainder(g, converted(g, a, out.dtype), converted(g, b, out.dtype))


@lowers("remainder")
def _remainder(g: Builder, out: Result, dividend: Value, divisor: Value) -> Node:
    """It has the sign of the divisor, but a zero keeps that of the dividend."""
    a, b = converted(g, dividend, out.dtype), converted(g, divisor, out.dtype)
    rest = g.map("mod", a, b)
    return g.map("where", g.map("eq", rest, 0), g.map("mul", a, 0), rest) if out.dtype in dtypes.FLOATS else rest


@lowers("floor_divide")
def _floor_divide(g: Builder, out: Result, dividend: Value, divisor: Value) -> Node:
    """Floats go by the exact remainder, so 1 // 0.1 is 9, although 1 / 0.1 rounds to 10."""
    f, a, b = g.map, g.cast(dividend, out.dtype), g.cast(divisor, out.dtype)
    if out.dtype not in dtypes.FLOATS:
        return f("floordiv", a, b)
    rest = _truncated_remainder(g, a, b)
    near = f("truediv", f("sub", a, rest), b)
    is_below = f("and", f("ne", rest, 0), f("ne", f("lt", rest, 0), f("lt", b, 0)))
    near = f("where", is_below, f("sub", near, 1), near)
    whole = f("floor", near)
    whole = f("where", f("gt", f("sub", near, whole), 0.5), f("add", whole, 1), whole)
    # The plain quotient gives a zero its sign, and is the answer for a divisor of zero.
    return f("where", f("or", f("eq", near, 0), f("eq", b, 0)), f("floor", f("truediv", a, b)), whole)


@lowers("div")
def _div(g: Builder, out: Result, a: Value, b: Value, rounding_mode: str | None = None) -> Node:
    if rounding_mode == "floor":
        return _floor_divide(g, out, a, b)
    if out.dtype not in dtypes.FLOATS:
        return g.map("trunc_div", a, b, dtype=out.dtype)
    quotient = g.map("truediv", a, b, dtype=out.dtype)
    if not rounding_mode:
        return quotient
    g.tensors.add(quotient)  # torch rounds it before it drops the fraction
    return _truncated(g, quotient)


def _rounding(op: str) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, x: Node, decimals: int = 0) -> Node:
        if out.dtype not in dtypes.FLOATS:
            return x
        if decimals:
            there, back = ("mul", "truediv") if decimals > 0 else ("truediv", "mul")
            scale = 10.0 ** abs(decimals)
            return g.map(back, g.map(op, g.map(there, x, scale)), scale)
        return _truncated(g, x) if op == "trunc" else g.map(op, x)

    return lower


LOWERINGS |= {op: _rounding(op) for op in ("floor", "ceil", "round", "trunc")}


@lowers("frac")
def _frac(g: Builder, out: Result, x: Node) -> Node:
    return g.map("sub", x, _truncated(g, x))


def _shift(op: str) -> Callable[..., Node]:
    """A count that is negative, or not less than the width, shifts every bit out."""

    def lower(g: Builder, out: Result, value: Value, count: Value) -> Node:
        x, last = g.cast(value, out.dtype), dtypes.bits(out.dtype) - 1
        if isinstance(count, int) and 0 <= count <= last:
            return g.map(op, x, count)
        count = g.cast(count, out.dtype)
        inside = g.map("and", count, last)
        rest = g.map(op, x, last) if op == "rshift" and out.dtype in dtypes.SIGNED else 0
        return g.map("where", g.map("eq", count, inside), g.map(op, x, inside), rest)

    return lower


LOWERINGS |= dict.fromkeys(("bitwise_left_shift", "__lshift__"), _shift("lshift"))
LOWERINGS |= dict.fromkeys(("bitwise_right_shift", "__rshift__"), _shift("rshift"))
