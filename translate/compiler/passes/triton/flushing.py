"""Gives each op that flushes subnormals the instruction of NVIDIA's that does so at no cost."""

from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flushing import SELECTING, may_flush, with_flushing

_COMBINERS = {"sum": "add_ftz", "prod": "mul_ftz", "cumsum": "add_ftz", "cumprod": "mul_ftz"}


def use_flushing_instructions(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _choose)


def _choose(node: Any) -> Any:
    if not (isinstance(node, ir.Op) and may_flush(node)):
        return node
    if node.name in SELECTING:
        return with_flushing(node)
    kind = ir.Tile(dtypes.FLOAT32, build.shape_of(node))
    if node.name in _COMBINERS:
        combine = build.op("support_function", (static.const(_COMBINERS[node.name]),), ir.Static())
        options = {key: value for key, value in node.options if key in ("keepdims", "reverse")}
        name = "scan" if node.name.startswith("cum") else "reduce"
        return build.op(name, (*node.args, static.const(node.option("axis")), combine), kind, **options)
    if node.name not in ("truediv", "sqrt"):
        return build.op(f"{node.name}_ftz", node.args, kind)
    name = "div" if node.name == "truediv" else "sqrt"
    if node.option("exact"):
        rounding = "rn"
    elif node.option("approximate") or node.name == "sqrt":
        rounding = "approx"
    else:
        rounding = "full"
    return build.op(f"{name}_ftz", (*node.args, static.const(rounding)), kind)
