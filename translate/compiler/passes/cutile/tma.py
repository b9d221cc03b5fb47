"""Lets the launcher keep TMA out of a kernel with no matrix product.

cuTile uses it wherever it can. That sends a tile through shared memory, which only a product needs, and sets warps
aside to feed it. Plain loads are faster more often than not.
"""

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.launch import with_knob

KNOB = ir.Name("ALLOW_TMA", ir.Number("bool"))


def make_tma_optional(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(with_knob(f, KNOB, (False, True)) if _may_use_it(f) else f for f in program.functions))


def _may_use_it(kernel: ir.Function) -> bool:
    views = [access for access, node in walk.accesses(kernel.body) if not isinstance(node, ir.Atomic)]
    has_box = any(isinstance(view, ir.View) and static.squeezed(view.shape) and not view.may_miss for view in views)
    return bool(kernel.launch and not kernel.launch.dot and has_box and KNOB.id not in Namer.of(kernel).taken)
