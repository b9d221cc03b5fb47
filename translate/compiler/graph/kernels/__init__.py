"""Writes a plan as a kernel of the tile IR."""

from translate.compiler.graph.kernels import attention, loops, products
from translate.compiler.graph.plans import AttentionPlan, Launch, LoopPlan, Plan, ProductPlan
from translate.compiler.graph.sizes import Sizes


def write(plan: Plan, sizes: Sizes) -> Launch:
    if isinstance(plan, AttentionPlan):
        return attention.write(plan, sizes)
    if isinstance(plan, ProductPlan):
        return products.write(plan, sizes)
    assert isinstance(plan, LoopPlan)
    return loops.write(plan, sizes)
