"""Gives a conversion that rounds in a direction its own op, where a target's cast has no such option."""

from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def lower_directed_casts(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _lower)


def _lower(node: Any) -> Any:
    if not (isinstance(node, ir.Op) and node.name == "cast" and node.option("rounding")):
        return node
    value, dtype = node.args
    rounding = static.const(node.option("rounding"))
    if dtypes.always(dtype, "tfloat32"):  # what is cut to its 19 bits converts exactly
        single = _lower(build.cast(value, dtypes.FLOAT32, rounding="rtz" if rounding.value == "rtz" else None))
        return build.cast(build.op("to_tf32", (single, rounding), single.type), dtype)
    return node if rounding.value == "rtz" else build.op("cast_directed", (value, dtype, rounding), node.type)
