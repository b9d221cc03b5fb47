"""The words for what a kernel computes: the ops of the source, or the name of a norm that they spell out."""

from collections.abc import Sequence

from translate.compiler.graph import graph
from translate.compiler.graph.plans import AttentionPlan, GradientPlan, Plan

# The ops that a norm is written with. Any other keeps a word of its own.
_OF_NORMS = {"mean", "var", "std", "pow", "square", "sqrt", "rsqrt", "reciprocal", "add", "sub", "mul", "div"}
_CASTS = {"to", "float", "half", "bfloat16", "type", "type_as"}


def words_for(plan: Plan, nodes: Sequence[graph.Node]) -> list[str]:
    """`nodes` are in the order in which they were made."""
    if isinstance(plan, GradientPlan):
        return ["attention", "keys" if plan.is_by_keys else "queries"]
    if isinstance(plan, AttentionPlan):
        return ["attention"]
    anchors = [node for node in nodes if isinstance(node, graph.Anchor)]
    first = min((node.serial for node in anchors), default=0)
    computed = [node for node in nodes if node in anchors or (isinstance(node, graph.Map) and node.serial > first)]
    words = list(dict.fromkeys(node.origin.op for node in computed if node.origin.op.isidentifier()))
    if norm := _norm(anchors, set(words)):
        return [norm, *(word for word in words if word not in _OF_NORMS | _CASTS)]
    return [word for word in words if word not in _CASTS] or words or ["pack"]


def _norm(anchors: Sequence[graph.Node], ops: set[str]) -> str:
    """The name of the norm, if the kernel divides by the root of a mean square or of a variance."""
    reductions = [node for node in anchors if isinstance(node, graph.Reduce)]
    kinds = {node.origin.op for node in reductions}
    divides = {"rsqrt", "mul"} <= ops or ("div" in ops and bool({"sqrt", "std"} & ops))
    if not divides or not kinds or not kinds <= {"mean", "var", "std"}:
        return ""
    squared = [_is_square(node.args[0]) for node in reductions]
    if kinds == {"mean"} and all(squared):
        return "rms_norm"
    if "sub" not in ops or not (any(squared) or kinds - {"mean"}):
        return ""
    is_along_rows = all(node.axes == (len(node.shape) - 1,) for node in reductions)
    return "layer_norm" if is_along_rows else "normalize"


def _is_square(node: graph.Node) -> bool:
    node = _plain(node)
    return isinstance(node, graph.Map) and node.op == "mul" and _plain(node.args[0]) is _plain(node.args[1])


def _plain(node: graph.Node) -> graph.Node:
    """The node under any casts."""
    while isinstance(node, graph.Map) and node.op in ("cast", "round_to", "same"):
        node = node.args[0]
    return node
