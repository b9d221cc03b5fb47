"""Writes a kernel that takes pointers with Triton's own operators.

Other kernels go through helpers, which make up for Triton's limits and for faults of its optimiser. This one's source
is taken to be as fast and as right as those operators make it.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.signs import rounded_up
from translate.core.resources import rules

_OPERATORS = {"trunc_div": "positive_div", "trunc_mod": "positive_mod"}  # `//` and `%`, which truncate


def use_plain_ops(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _plain)


def _plain(node: Any) -> Any:
    if isinstance(node, ir.Op) and node.name == "cdiv":
        return replace(node, name="positive_cdiv")
    if not isinstance(node, ir.Op) or static.is_static(node):
        return node
    if node.name in _OPERATORS:
        size = rounded_up(node)
        return (
            replace(node, name="positive_cdiv", args=(size, node.args[1]))
            if size
            else replace(node, name=_OPERATORS[node.name])
        )
    if _is_plain_function(node):
        return build.op(
            "plain_function", (static.const(rules("ops")[node.name]["triton"]["call"]), *node.args), node.type
        )
    return _product(node) if node.name == "dot" and len(node.args) == 3 else node


def _is_plain_function(op: ir.Op) -> bool:
    """One that takes float32 and float64 alone, of a tile whose dtype is the caller's to get right."""
    row = rules("ops")[op.name]
    if not (row.get("arity") == 1 and row.get("triton", {}).get("wide")) or op.option("exact"):
        return False
    return "approximate" not in row["triton"] and dtypes.may_be(dtypes.of(op.args[0]), "float32")


def _product(dot: ir.Op) -> ir.Expr:
    a, b, total = dot.args
    if any(isinstance(each, ir.Op) and each.name == "scaled" for each in (a, b)):
        return dot
    allows_tf32 = dict(dot.options).get("tf32", static.FALSE)
    if allows_tf32 != static.FALSE and not dot.option("truncates"):
        return dot
    precision: ir.Expr | None = None
    if dtypes.may_be(dtypes.of(a), "float32") and allows_tf32 != static.TRUE:
        precision = static.choose(allows_tf32, static.NONE, static.const("ieee"))
    is_zero = isinstance(total, ir.Op) and total.name == "full" and static.literal(total.args[1]) == 0
    has_own_sum = not dtypes.always(dtypes.of(total), "float32", "int32")
    options = {"input_precision": precision, "out_dtype": dtypes.of(total) if has_own_sum else None}
    return build.op("plain_dot", (a, b) if is_zero else dot.args, dot.type, **options)
