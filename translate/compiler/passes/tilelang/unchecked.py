"""Lets an unchecked index run off the end of its row, as it does in the source.

cuTile adds up `index * stride` and looks no further, so a token of -100 reads an element of an earlier row. TileLang
guards each axis, and would read zero. Such an access is made through the array's memory instead.
"""

from dataclasses import replace
from functools import reduce
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def flatten_unchecked(program: ir.Program) -> ir.Program:
    def body_of(function: ir.Function) -> ir.Block:
        data = _data(function)
        return walk.rewrite(function.body, lambda node: _flat(node) if _may_leave_its_row(node, data) else node)

    return walk.map_bodies(program, body_of)


def _data(function: ir.Function) -> set[str]:
    """The variables whose values come from memory."""
    assignments = walk.find(function.body, ir.Assign)
    found: set[str] = set()
    while True:
        more = {name for each in assignments if _is_data(each.value, found) for name in walk.names(each.target)}
        if more <= found:
            return found
        found |= more


def _is_data(value: ir.Expr, data: set[str]) -> bool:
    return bool(walk.accesses(value) or walk.names(value) & data)


def _may_leave_its_row(node: Any, data: set[str]) -> bool:
    """Whole rows that data picks are left alone: TileLang moves them as vectors, and no other row lies beyond them."""
    if not isinstance(node, ir.Gather) or len(node.indices) < 2 or static.literal(node.checked) is not False:
        return False
    takes_rows = static.squeezed(build.shape_of(node.indices[-1]))
    indices = node.indices[-1:] if takes_rows else node.indices
    return any(_is_data(index, data) for index in indices)


def _flat(gather: ir.Gather) -> ir.Gather:
    terms = []
    for axis, index in enumerate(gather.indices):
        stride = build.extent(gather.array, "stride", static.const(axis))
        terms.append(build.elementwise("mul", build.cast(index, dtypes.INT64), stride))
    offset = reduce(lambda a, b: build.elementwise("add", a, b), terms)
    return replace(gather, indices=(offset,), flat=True, non_negative=frozenset())
