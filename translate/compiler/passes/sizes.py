"""Respells the sizes of tiles, and tidies what that leaves."""

from collections.abc import Callable
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.passes.inlining import retype


def respelled(tree: Any, change: Callable[[ir.Expr], ir.Expr | None]) -> Any:
    """`change` gives what stands for an expression from now on, in values and in types, or None to leave it."""

    def rule(node: Any) -> ir.Expr | None:
        if not isinstance(node, ir.Expr):
            return None
        if changed := change(node):
            return retype(changed, rule)
        if isinstance(node, ir.Op) and static.is_static(node) and node.name in ("max", "select", "item"):
            return _simplest(ir.Op(node.name, retype(node.args, rule), node.type, node.options))
        return None

    return retype(tree, rule)


def _simplest(op: ir.Op) -> ir.Expr:
    match op:
        case ir.Op("item", (ir.Op("tuple", items), ir.Const(int(position)))):
            return items[position]
        case ir.Op("max" | "select", (*_, a, b)) if static.same(a, b):
            return a
    return op


def sizes_in(tree: Any) -> set[ir.Expr]:
    """Of all its tiles and boxes, as they are spelled."""
    tiles = (each.type for each in walk.find(tree, ir.Expr))
    shapes = [kind.shape for kind in tiles if isinstance(kind, ir.Tile)]
    return {size for shape in (*shapes, *(view.shape for view in walk.find(tree, ir.View))) for size in shape}
