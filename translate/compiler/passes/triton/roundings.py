"""Writes a cast of float32 to bfloat16 and back as one call. Triton's own two casts take as long as an exponential."""

from typing import Any

from translate.compiler.ir import build, dtypes, walk
from translate.compiler.ir import nodes as ir


def shorten_roundings(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _shorten)


def _shorten(node: Any) -> Any:
    match node:
        case ir.Op(name="cast", args=(ir.Op(name="cast", args=(value, narrow)) as inner, wide)):
            is_single = dtypes.always(dtypes.of(value), "float32") and dtypes.always(wide, "float32")
            if (
                is_single
                and dtypes.always(narrow, "bfloat16")
                and build.shape_of(value)
                and not inner.option("rounding")
            ):
                return build.op("round_bfloat16", (value,), node.type)
    return node
