"""Assertions on values, where torch would raise. Indices that only sizes decide are checked by the host."""

from typing import Any

from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.sizes import ZERO, Size

Span = tuple[Size, Size]  # the least and the greatest value


@lowers("assertion")
def _assertion(g: Builder, out: Result, condition: Node, message: str, *_: Any) -> Node:
    g.check(g.map("ne", condition, 0) if condition.dtype != "bool" else condition, message)
    return condition


@lowers("at_most")
def _at_most(g: Builder, out: Result, low: Size | int, high: Size | int) -> Node:
    g.sizes.at_most(Size.of(low), Size.of(high))
    return g.fill((), True, out.dtype)


def check_index(g: Builder, index: Node, size: Size, may_be_negative: bool = False) -> None:
    """Has the call raise unless every index lies in an axis of this size."""
    least = size * -1 if may_be_negative else ZERO
    span = _span(index)
    if span and least.hint <= span[0].hint and span[1].hint < size.hint:
        g.sizes.at_most(least, span[0])
        g.sizes.at_most(span[1] + 1, size)
        return
    while isinstance(index, graph.View) and index.kind in ("reshape", "permute", "expand"):
        index = index.args[0]
    index = g.cast(index, "int64")
    g.check(g.map("and", g.map("ge", index, least), g.map("lt", index, size)), "an index is out of range")


def _span(node: Node) -> Span | None:
    """None if the values depend on data, or are not simple to bound."""
    if node.dtype != "int64":
        return None
    if isinstance(node, graph.Fill) and isinstance(node.value, int | Size):
        return Size.of(node.value), Size.of(node.value)
    if isinstance(node, graph.Iota):
        return ZERO, node.shape[node.axis] - 1
    if isinstance(node, graph.View) and node.kind in ("reshape", "permute", "expand", "flip"):
        return _span(node.args[0])
    if not isinstance(node, graph.Map) or node.op not in ("add", "sub", "mul", "mod", "trunc_mod", "where"):
        return None
    left = _span(node.args[-2])
    right = _span(node.args[-1]) if left else None
    return _combined(node.op, left, right) if left and right else None


def _combined(op: str, left: Span, right: Span) -> Span | None:
    if op == "add":
        return left[0] + right[0], left[1] + right[1]
    if op == "sub":
        return left[0] - right[1], left[1] - right[0]
    if op == "where":
        ends = [each.literal for each in (*left, *right) if each.literal is not None]
        return (Size.of(min(ends)), Size.of(max(ends))) if len(ends) == 4 else None
    if not (left[0].is_natural and right[0].is_natural):
        return None
    return (left[0] * right[0], left[1] * right[1]) if op == "mul" else (ZERO, right[1] - 1)
