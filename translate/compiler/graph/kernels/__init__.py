"""Writes a plan as a kernel of the tile IR."""

from translate.compiler.graph.kernels import attention, loops, products, two_way
from translate.compiler.graph.plans import AttentionPlan, KernelCall, LoopPlan, Plan, ProductPlan, TwoWayPlan
from translate.compiler.graph.sizes import HostSizes
from translate.compiler.ir.schedule import Context


def write(plan: Plan, sizes: HostSizes, context: Context) -> KernelCall:
    if isinstance(plan, AttentionPlan):
        return attention.write(plan, sizes, context)
    if isinstance(plan, ProductPlan):
        return products.write(plan, sizes, context)
    if isinstance(plan, TwoWayPlan):
        return two_way.write(plan, sizes, context)
    assert isinstance(plan, LoopPlan)
    return loops.write(plan, sizes, context)
