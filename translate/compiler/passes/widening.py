"""Writes a cast to float32 that spares float64 as one short call, where it would spell out the promotion."""

from typing import Any

from translate.compiler.ir import build, dtypes, walk
from translate.compiler.ir import nodes as ir


def shorten_widening(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _shorten)


def _shorten(node: Any) -> Any:
    match node:
        case ir.Op(name="cast", args=(value, ir.Op(name="promote") as dtype), options=()):
            if dtypes.equal(dtype, dtypes.promote(dtypes.of(value), dtypes.FLOAT32)):
                return build.op("widen", (value,), node.type)
    return node
