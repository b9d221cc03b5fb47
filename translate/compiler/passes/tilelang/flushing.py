"""Gives each elementwise op that flushes subnormals the instruction of NVIDIA's that does so at no cost."""

from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.schedule import Context
from translate.compiler.passes.flushing import may_flush

_INSTRUCTIONS = ("add", "sub", "mul", "truediv", "exp2", "sqrt", "rsqrt")


def use_flushing_instructions(program: ir.Program, context: Context) -> ir.Program:
    if not context.card.is_nvidia:
        return program
    return walk.rewrite_program(program, _choose)


def _choose(node: Any) -> Any:
    if not (isinstance(node, ir.Op) and node.name in _INSTRUCTIONS and may_flush(node)):
        return node
    name = node.name
    if name == "truediv":
        name = "fast_div" if node.option("approximate") else "div"
    return ir.Op(f"{name}_ftz", node.args, node.type)
