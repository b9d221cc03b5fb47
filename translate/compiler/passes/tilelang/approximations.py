"""Gives a kernel that takes pointers the approximate instructions that its source computes with.

Only float32 has them, and the caller may pick the dtype, so each helper looks at its operand's.
"""

from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Context


def use_approximations(program: ir.Program, context: Context) -> ir.Program:
    if not (program.takes_pointers and context.card.is_nvidia):
        return program
    return walk.rewrite_program(program, _choose)


def _choose(node: Any) -> Any:
    if not isinstance(node, ir.Op) or node.name not in ("truediv", "exp", "exp2") or static.is_static(node):
        return node
    dtype = dtypes.of(node)
    if node.name == "truediv":  # such a source marks those that have to be rounded correctly, which takes a branch
        is_fast = not node.options and build.shape_of(node) and dtypes.may_be(dtype, "float32")
        return ir.Op("fast_divide", node.args, node.type) if is_fast else node
    is_open = node.option("approximate") and not dtypes.always(dtype, "float32")
    return ir.Op(f"approximate_{node.name}", node.args, node.type) if is_open else node
