"""Lets the launcher keep TMA out of a kernel with no matrix product.

cuTile uses it wherever it can. That sends a tile through shared memory, which only a product needs, and sets warps
aside to feed it. Plain loads are faster more often than not.
"""

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.launch import with_knob

KNOB = ir.Name("ALLOW_TMA", ir.Number("bool"))
TMA = Choice("tma", (TIMED, False, True), default=TIMED)


def make_tma_optional(program: ir.Program, context: Context) -> ir.Program:
    def add_knob(kernel: ir.Function) -> ir.Function:
        if not _may_use_it(kernel):
            return kernel
        tma = context.choose(TMA, kernel.name)
        return with_knob(kernel, KNOB, (False, True) if tma == TIMED else (tma,))

    return walk.map_kernels(program, add_knob)


def _may_use_it(kernel: ir.Function) -> bool:
    views = [access for access, node in walk.accesses(kernel.body) if not isinstance(node, ir.Atomic)]
    has_box = any(isinstance(view, ir.View) and static.squeezed(view.shape) and not view.may_miss for view in views)
    return bool(kernel.launch and not kernel.launch.dot and has_box and KNOB.id not in Namer.of(kernel).taken)
