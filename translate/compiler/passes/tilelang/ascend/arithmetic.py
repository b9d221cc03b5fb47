"""Replaces the functions that TileLang lacks on Ascend, or that mean something else there."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.ops import lower_tile_ops

_TERMS = {"reduce_max": "nan_as_least", "reduce_min": "nan_as_most"}
# Ascend's `max` and `min` leave open what a NaN does, and its `round` takes ties away from zero.
_OF_FLOATS = {"max": "max_of_numbers", "min": "min_of_numbers", "round": "round_even", "fma": "fused_multiply_add"}


def lower_without_scans(program: ir.Program) -> ir.Program:
    return lower_tile_ops(program, has_cumsum=False)


def guard_extremes(program: ir.Program) -> ir.Program:
    """The IR's reductions pass over a NaN. Ascend's keep or drop it, depending on where it stands."""
    return walk.rewrite_program(program, _without_nan)


def _without_nan(node: Any) -> Any:
    if not (buffers.is_op(node, *_TERMS) and dtypes.may_be(dtypes.of(node), *dtypes.FLOATS)):
        return node
    value = node.args[0]
    if static.is_one(build.shape_of(value)[node.option("axis")]):
        return node
    return replace(node, args=(build.op(_TERMS[node.name], (value,), value.type),))


def spell_functions(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _spell)


def _spell(node: Any) -> Any:
    if not buffers.is_op(node, "abs", *_OF_FLOATS) or static.is_static(node):
        return node
    if node.name == "abs":
        return replace(node, name="narrow_abs") if dtypes.may_be(dtypes.of(node), *dtypes.HALVES) else node
    if not dtypes.may_be(dtypes.of(node), *dtypes.FLOATS):
        return node
    return ir.Op(_OF_FLOATS[node.name], node.args, node.type)
