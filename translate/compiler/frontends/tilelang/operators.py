"""Applies operators. What the IR cannot compute from the host's values, the launch computes."""

from functools import partial, reduce

import libcst as cst

from translate.compiler.frontends.python import constants
from translate.compiler.frontends.tilelang import (
    api,
    arithmetic,
    calls,
    generated_code,
    host_text,
)
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import (
    Host,
    Value,
    as_dtype,
    as_number,
    is_dtype,
    is_number,
    meaning_of,
)
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

_TESTS: dict[type, str] = {cst.Is: "is", cst.IsNot: "is not", cst.In: "in", cst.NotIn: "not in"}


def unary(frame: Frame, name: str, value: Value) -> Value:
    return as_number(value) if name == "pos" else arithmetic.unary(name, value)


def binary(frame: Frame, name: str, a: Value, b: Value) -> Value:
    if is_number(a) and is_number(b):
        if name not in arithmetic.BITWISE:
            a, b = api.beside_large_numbers(frame.w, [a, b])
        return arithmetic.API["pow"](a, b) if name == "pow" else generated_code.binary(frame.w, name, a, b)
    x, y = meaning_of(a), meaning_of(b)
    if name == "add" and isinstance(x, tuple) and isinstance(y, tuple):
        return x + y
    if name == "add" and all(isinstance(getattr(each, "value", None), str) for each in (x, y)):
        return static.const(x.value + y.value)
    return by_host(frame, a, rules("ops")[name].get("operator", "**"), b)


def by_host(frame: Frame, a: Value, symbol: str, b: Value, **known: Value) -> Host:
    left, right = (host_text.operand(frame.w.parameters.text(each)) for each in (a, b))
    return calls.on_host(frame, f"{left} {symbol} {right}", **known)


def compare(frame: Frame, operator: cst.CSTNode, a: Value, b: Value) -> ir.Expr:
    x, y = meaning_of(a), meaning_of(b)
    name = constants.OPERATORS.get(type(operator), "")
    symbol = _TESTS.get(type(operator)) or rules("ops")[name]["operator"]
    is_membership = symbol in ("in", "not in")
    is_negated = symbol in ("is not", "not in", "!=")
    if y == static.NONE and not is_membership:
        found = _is_none(a)
        return build.negate(found) if is_negated else found
    if is_membership and isinstance(y, tuple) and y and not isinstance(x, Host):
        found = reduce(partial(logical, "or"), (compare(frame, cst.Equal(), a, each) for each in y))
        return arithmetic.unary("not", found) if is_negated else found
    is_open = isinstance(x, Host) and isinstance(y, Host) and name in ("eq", "ne") and x.kind == y.kind == "any"
    if name and is_number(a) and is_number(b) and not is_open:  # two open values may be dtypes
        return generated_code.binary(frame.w, name, *api.beside_large_numbers(frame.w, [a, b]))
    literals: list[Value] = [as_dtype(each) if is_dtype(each) else each for each in (x, y)]
    if not is_membership and all(isinstance(each, ir.Const) for each in literals):
        return static.const((literals[0].value == literals[1].value) != is_negated)
    if all(isinstance(getattr(each, "type", None), ir.DType) for each in literals):
        return ir.Op("ne" if is_negated else "eq", tuple(literals), ir.Number("bool"))
    return as_number(by_host(frame, a, symbol, b, kind="bool"))


def _is_none(value: Value) -> ir.Expr:
    known = meaning_of(value)
    if isinstance(known, Host) and not known.is_dynamic:
        return ir.Op("is_none", (as_number(value),), ir.Number("bool"))
    return static.const(known == static.NONE)


def logical(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """The right side is left alone where a compile-time left side decides, as it may be invalid there."""
    if static.is_static(a) and static.is_static(b):
        return static.fold(build.elementwise(f"logical_{name}", a, b))
    if static.is_static(a) or static.is_static(b):
        flag, test = (a, b) if static.is_static(a) else (b, a)
        if name == "and":
            return arithmetic.choose(flag, test, static.FALSE)
        return arithmetic.choose(flag, static.TRUE, test)
    return build.elementwise(name if build.shape_of(a) or build.shape_of(b) else f"logical_{name}", a, b)
