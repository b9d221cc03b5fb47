"""Spells out `take`, for a target that cannot index a tile: every index is compared with every position."""

import math
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def spell_out_takes(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _rule)


def _rule(node: Any) -> Any:
    if not (isinstance(node, ir.Op) and node.name == "take"):
        return node
    (value, indices), axis = node.args, node.option("axis")
    dtype, shape = dtypes.of(value), build.shape_of(value)
    positions = build.along(build.arange(shape[axis]), axis + 1, len(shape) + 1)
    is_hit = build.elementwise("eq", build.expand(indices, [axis + 1]), positions)
    # Adding -0.0 changes no float, and keeps the sign of a zero.
    nothing = build.cast(build.full((), static.const(math.copysign(0, -1)), dtypes.FLOAT32), dtype)
    terms = build.where(is_hit, build.expand(value, [axis]), nothing)
    return build.op("sum", (terms,), node.type, axis=axis + 1)
