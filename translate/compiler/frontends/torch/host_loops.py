"""A loop that the host code runs."""

from collections.abc import Callable

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering import Tensors
from translate.compiler.frontends.torch.tracing.steps import Loop
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.sizes import ONE, Size, Variable


def lower_loop(
    g: Builder, tensors: Tensors, loop: Loop, counter: Variable, count: Size, lower_body: Callable[[], None]
) -> None:
    """A tensor from outside that the body writes into is handed from round to round too."""
    carried = [*loop.carried, *((ref, ref, ref) for ref in loop.written)]
    handed_on = [ref for _, _, ref in carried]
    others = [ref for ref in loop.kept if ref not in handed_on]
    g.sizes.at_most(ONE, count)
    initial = [tensors[before.number] for before, _, _ in carried]
    effects = len(g.seeds), len(g.checks)
    with g.apart() as start:
        states = [graph.Input(each.shape, each.dtype, name="state") for each in initial]
        for (_, inside, _), state in zip(carried, states, strict=True):
            tensors.replace(inside.number, state)
        lower_body()
        following = [tensors[ref.number] for ref in handed_on]
        kept = [tensors[ref.number] for ref in others]
        stacked = [tensors[ref.number] for ref, _ in loop.stacked]
    if effects != (len(g.seeds), len(g.checks)):
        raise Unsupported("a loop that draws random numbers or checks indices has to be unrolled", "T102")
    reached = graph.ancestors([*following, *kept, *stacked], lambda node: node.serial < start)
    outer = [node for node in reached if node.serial < start]
    node = graph.HostLoop((), "bool", (*initial, *outer), origin=g.origin)
    node.counter, node.count = counter, count
    node.carried, node.kept, node.stacked = list(zip(states, following, strict=True)), kept, stacked
    for ref, value in zip((*handed_on, *others), (*following, *kept), strict=True):
        outcome = node.outcome(value.shape, value.dtype)
        if ref in loop.written or ref in loop.kept:
            tensors.replace(ref.number, outcome)
    for (_, ref), value in zip(loop.stacked, stacked, strict=True):
        tensors.define(ref.number, node.outcome((count, *value.shape), value.dtype))
