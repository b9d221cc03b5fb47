"""Keeps cuTile's own scan out of every kernel that has a matrix product.

tileiras 13.5 gives wrong values, or fails, for a tile that it has laid out as a product's result, along either axis.
It chooses layouts for a whole kernel at once, so no tile there is safe.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.cutile.tiles import beside_products

_SCANS = ("cumsum", "cumprod", "scan")


def scan_by_trees(program: ir.Program) -> ir.Program:
    with_dot = beside_products(program)
    return walk.map_bodies(program, lambda f: walk.rewrite(f.body, _as_tree) if f.name in with_dot else f.body)


def _as_tree(node: Any) -> Any:
    if not (isinstance(node, ir.Op) and node.name in _SCANS):
        return node
    return replace(node, name=f"tree_{node.name}", options=tuple(each for each in node.options if each[0] != "flush"))
