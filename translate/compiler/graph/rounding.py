"""Picks the values whose last bits matter. Kernels keep the others in float32, and may take a fast form for them.

A half-precision value is rounded if it is ever in memory, so that every kernel sees the same number. It is also rounded
if a step function follows, since that would turn the last bit into a whole unit.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node
from translate.compiler.ir import dtypes, static

_STEPS = ("floor", "ceil", "round", "floordiv", "mod", *static.COMPARISONS)
_HAVE_FAST_FORMS = ("truediv", "sqrt", "exp")


@dataclass(frozen=True)
class Precision:
    """The nodes to round to their dtypes, and those to work out in the correctly rounded form."""

    rounded: set[Node]
    exact: set[Node]


def beneath(nodes: Iterable[Node]) -> set[Node]:
    """The half-precision nodes that work out these nodes' elements, under whatever only moves them."""
    seen: set[Node] = set()
    found: set[Node] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node in seen or node.dtype not in dtypes.HALVES:
            continue
        seen.add(node)
        is_same = isinstance(node, graph.Map) and node.op == "same"
        if is_same or isinstance(node, graph.View | graph.Keep | graph.Concat | graph.Gather | graph.Scatter):
            pending += node.args
        elif not isinstance(node, graph.Input | graph.Fill):
            found.add(node)
    return found


def before_steps(nodes: Iterable[Node], tensors: Collection[Node]) -> set[Node]:
    """What leads to a step function by elementwise ops. `tensors` are the nodes that torch itself would round."""
    operands = [arg for node in nodes if _is_step(node) for arg in node.args]
    leading = graph.ancestors(operands, lambda node: isinstance(node, graph.Anchor))
    return beneath(node for node in leading if node in tensors)


def fast_before_steps(nodes: Iterable[Node]) -> set[Node]:
    """The ops with a fast form that lead to a step function, as in `y.floor()` or `y == y.max()`.

    The kernel that has the step takes the exact form, so any other that works out `y` has to take it too.
    """
    operands = [arg for node in nodes if _is_step(node) and not _is_sign_test(node) for arg in node.args]
    leading = graph.ancestors(
        operands, lambda node: isinstance(node, graph.Anchor) and not isinstance(node, graph.Keep)
    )
    return {node for node in leading if isinstance(node, graph.Map) and node.op in _HAVE_FAST_FORMS}


def _is_sign_test(node: Node) -> bool:
    """Rounding does not move a value across zero."""
    is_comparison = isinstance(node, graph.Map) and node.op in static.COMPARISONS
    return is_comparison and any(isinstance(arg, graph.Fill) and arg.value == 0 for arg in node.args)


def _is_step(node: Node) -> bool:
    if isinstance(node, graph.Reduce):
        return node.which == "index"
    if not isinstance(node, graph.Map):
        return False
    return node.op in _STEPS or (node.op in ("cast", "round_to") and node.dtype in (*dtypes.INTEGERS, *dtypes.FP8))
