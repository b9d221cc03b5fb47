"""Ops that are left to torch."""

from collections.abc import Callable, Sequence
from typing import Any

from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.lowering import implicit_convolutions as implicit
from translate.compiler.frontends.torch.lowering.sliding import slides
from translate.compiler.frontends.torch.lowering.table import LOWERINGS, Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.index import flat, whole_axes
from translate.compiler.graph.layouts import Order, channels_first, channels_last
from translate.compiler.graph.sizes import Size

_ATTENTION = "aten.scaled_dot_product_attention.default"


@lowers("library")
def library_call(g: Builder, out: Result, op: str, *args: Any, **options: Any) -> list[Node | None]:
    return _call(g, out, (list(args), options), op=op)


def _call(
    g: Builder, out: Result, given: Any, orders: Sequence[Order | None] = (), held: Sequence[Node] = (), **fields: Any
) -> list[Node | None]:
    """`orders` are as in `graph.LibraryCall`. It also reads what is `held`, without being given that."""
    leaves, structure = pytree.tree_flatten(given)

    def arguments(operands: list[Any]) -> Any:
        rest = iter(operands)
        return pytree.tree_unflatten([next(rest) if isinstance(each, Node) else each for each in leaves], structure)

    nodes = (*(each for each in leaves if isinstance(each, Node)), *held)
    results = [None if out.is_absent else out, *out.others]
    orders = [*orders, *[()] * (len(results) - len(orders))]
    call = graph.LibraryCall((), "bool", nodes, arguments=arguments, orders=orders, origin=g.origin, **fields)
    found: list[Node | None] = []
    for result, order in zip(results, orders, strict=True):
        if not result:
            call.outcomes.append(None)
            found.append(None)
            continue
        axes = order or range(len(result.shape))
        outcome = call.outcome(tuple(result.shape[axis] for axis in axes), result.dtype)
        found.append(g.permute(outcome, [axes.index(axis) for axis in range(len(axes))]))
    return found


def _convolution(name: str, images: int) -> Callable[..., Any]:
    """For an op whose arguments start with so many images, and then the weight."""

    def lower(g: Builder, out: Result, *args: Any) -> Any:
        x, weight, _bias, stride, padding, dilation, is_transposed, _, groups, *_ = args[images - 1 :]
        moves = slides(g, weight.shape[2:], stride, padding, dilation)
        if implicit.is_pointwise(moves) and implicit.suits(g, x, weight, moves, is_transposed, Size.of(groups)):
            return LOWERINGS[name](g, out, *args)  # a plain product, which gains more from its ending
        if len(x.shape) < 4 or not implicit.has_vectors(x):
            return library_call(g, out, f"aten.{name}.default", *args)
        # cuDNN would turn each image itself, and then its result back.
        turned = [g.permute(implicit.with_channels_last(g, each), channels_first(x.shape)) for each in args[:images]]
        given: Any = [*turned, *args[images:]], {}
        return _call(g, out, given, [channels_last(x.shape)], op=f"aten.{name}.default", takes_views=True)

    return lower


FASTER_IN_LIBRARY = {
    "convolution": _convolution("convolution", 1),
    "convolution_backward": _convolution("convolution_backward", 2),
}


def _order_of(matrices: Node) -> Order:
    """Attention gives its results the order of its arguments. Their heads often lie inside their tokens."""
    at = position = whole_axes(matrices.shape)
    while isinstance(matrices, graph.View):
        position, matrices = matrices.source(position), matrices.args[0]
    offset = flat(position, matrices.shape)
    heads, tokens = (sum(offset.step(axis).hint for axis in index.axes()) for index in at[1:3])
    return (0, 2, 1, 3) if 0 < heads < tokens else ()


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(g: Builder, out: Result, *args: Any, scale: Any = None, **_: Any) -> list[Node | None]:
    """The trace has this op in place of whichever torch picks. Its second result stands for the call's own graph."""
    *matrices, _dropout, is_causal = args
    given = matrices, {"is_causal": is_causal, "scale": scale}
    return _call(g, out, given, [_order_of(matrices[0]), None], op=_ATTENTION, function="attend", takes_views=True)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(g: Builder, out: Result, grad: Node, *args: Any, **_: Any) -> list[Node | None]:
    *matrices, attended, record = args[:5]
    given: Any = [record, grad], {}
    fields: dict[str, Any] = {"op": _ATTENTION, "function": "attend_backward", "takes_views": True}
    return _call(g, out, given, [*map(_order_of, matrices)], [*matrices, attended], **fields)
