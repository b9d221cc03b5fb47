"""Hides runs of consecutive numbers from Triton where a cast may wrap them.

Its optimiser takes a run for one after any cast. So it finds the sign of `offsets.to(tl.int8)` once for a whole tile.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, walk
from translate.compiler.ir import nodes as ir

_NARROW = ("int8", "int16")


def hide_narrowed_runs(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _hide)


def _hide(function: ir.Function) -> ir.Block:
    runs = _variables_with_runs(function)

    def rule(node: Any) -> Any:
        if not (isinstance(node, ir.Op) and node.name == "cast" and dtypes.may_be(dtypes.of(node), *_NARROW)):
            return node
        value, dtype = node.args
        if dtypes.equal(dtypes.of(value), dtype) or not _may_be_run(value, runs):
            return node
        return replace(node, args=(build.op("opaque", (value,), value.type), dtype))

    return walk.rewrite(function.body, rule)


def _variables_with_runs(function: ir.Function) -> set[str]:
    runs = {parameter.name.id for parameter in function.parameters if _is_index_tile(parameter.name)}
    assignments = walk.find(function.body, ir.Assign)
    while True:
        targets = (name for each in assignments if _may_be_run(each.value, runs) for name in walk.targets(each))
        found = {name.id for name in targets if _may_hold_integers(name)}
        if found <= runs:
            return runs
        runs |= found


def _is_index_tile(value: ir.Expr) -> bool:
    """A run starts as int32, so one that comes from another function has no narrower dtype."""
    if not (isinstance(value.type, ir.Tile) and value.type.shape):
        return False
    return dtypes.may_be(value.type.dtype, "int32", "int64") and not dtypes.may_be(value.type.dtype, *_NARROW)


def _may_hold_integers(value: ir.Expr) -> bool:
    if isinstance(value.type, ir.Tile):
        return bool(value.type.shape) and dtypes.may_be(value.type.dtype, *dtypes.INTEGERS)
    return isinstance(value.type, ir.Tuple)


def _may_be_run(value: ir.Expr, runs: set[str]) -> bool:
    if not _may_hold_integers(value):
        return False
    match value:
        case ir.Name():
            return value.id in runs
        case ir.Call():
            return isinstance(value.type, ir.Tuple) or _is_index_tile(value)
        case ir.Op(name="where" | "select"):
            return any(_may_be_run(arg, runs) for arg in value.args[1:])
        case ir.Op():
            return value.name == "arange" or any(_may_be_run(arg, runs) for arg in value.args)
    return False
