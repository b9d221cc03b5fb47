"""Hides the divisors that may be zero when a kernel is built. TileLang rejects one even in a loop that never runs."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def hide_zero_divisors(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _hide)


def _hide(function: ir.Function) -> ir.Block:
    """These are the counts of whole tiles: a size that is smaller than its tile makes one zero."""
    assignments = (each for each in walk.statements(function.body) if isinstance(each, ir.Assign))
    counts = walk.names(tuple(each.target for each in assignments if _is_count(each.value)))

    def hide(node: Any) -> Any:
        if not buffers.is_op(node, "floordiv", "mod", "cdiv") or static.is_static(node):
            return node
        dividend, divisor = node.args
        is_count = divisor.id in counts if isinstance(divisor, ir.Name) else _is_count(divisor)
        if not is_count or not dtypes.always(dtypes.of(node), *dtypes.INTEGERS):
            return node
        return replace(node, args=(dividend, ir.Op("nonzero", (divisor,), divisor.type)))

    return walk.rewrite(function.body, hide)


def _is_count(value: ir.Expr) -> bool:
    return isinstance(value, ir.Op) and value.name == "floordiv" and static.is_static(value.args[1])
