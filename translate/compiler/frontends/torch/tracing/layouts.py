"""Decides how the kernels take each input's memory, and lay out each result's."""

from translate.compiler.frontends.torch.tracing.sharing import Sharing, refs_in
from translate.compiler.frontends.torch.tracing.steps import Ref, Trace


def settle(traced: Trace, result_orders: list[tuple[int, ...]]) -> None:
    """An input is taken as the example had it, unless it changes in place. `result_orders` are eager torch's."""
    written = _written(traced)
    read = [] if traced.needs_contiguous else [given for given in traced.inputs if given.ref not in written]
    traced.spaced = {given.ref for given in read if given.strides}
    traced.orders = {given.ref: given.order for given in read if given.order}
    results = refs_in(traced.result)
    if traced.orders and len(results) == len(result_orders):
        shared = {*traced.views, *(view.base for view in traced.views.values())}
        pairs = zip(results, result_orders, strict=True)
        traced.orders |= {ref: order for ref, order in pairs if order and ref not in shared}
    has_own_layouts = traced.orders or traced.spaced or len(read) < len(traced.inputs)
    if has_own_layouts or traced.views or traced.stores or traced.loops:
        traced.batched = set()


def _written(traced: Trace) -> set[Ref]:
    """The tensors whose memory it changes in place."""
    sharing = Sharing(traced.inputs, traced.forward, ())
    return {sharing.lineage(step.args[0])[-1] for step in traced.forward if step.kind == "write"}
