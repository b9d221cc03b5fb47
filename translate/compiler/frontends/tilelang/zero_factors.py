"""TileLang folds a product with a constant zero, so `beta * C[i, j]` never shows what an uninitialised C holds."""

from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_UNCHANGING = ("cast", "reshape", "expand", "broadcast", "permute")


def fold_zero_factors(body: ir.Block) -> ir.Block:
    """A parameter is tested for zero only beside what is read from an output."""
    stores = (access for access, node in walk.accesses(body) if not isinstance(node, ir.Load))
    outputs = {root for access in stores for root in walk.roots(access.array)}
    copies: set[str] = set()

    def is_from_output(value: ir.Expr) -> bool:
        while isinstance(value, ir.Op) and value.name in _UNCHANGING:
            value = value.args[0]
        if isinstance(value, ir.Load):
            return bool(walk.roots(value.access.array) & outputs)
        return isinstance(value, ir.Name) and value.id in copies

    for statement in walk.find(body, ir.Assign):
        if is_from_output(statement.value):
            copies |= walk.names(statement.target)

    def fold(node: Any) -> Any:
        if not (isinstance(node, ir.Op) and node.name == "mul" and isinstance(node.type, ir.Tile)):
            return node
        if not dtypes.may_be(node.type.dtype, *dtypes.FLOATS) or walk.has_effects(node):
            return node
        for factor, other in (node.args, node.args[::-1]):
            number = factor.args[1] if isinstance(factor, ir.Op) and factor.name == "full" else factor
            known = static.literal(number)
            zeros = build.full(node.type.shape, number, node.type.dtype)
            if known == 0:
                return zeros
            if known is None and static.is_static(number) and is_from_output(other):
                return ir.Op("select", (build.elementwise("eq", number, static.ZERO), zeros, node), node.type)
        return node

    return walk.rewrite(body, fold)
