"""Attention's gradients. Their kernels work the scores out again, from two numbers that each query has kept."""

from collections import Counter
from typing import Any

from translate.compiler.frontends.torch.lowering.attention import frames, masks
from translate.compiler.frontends.torch.lowering.attention.forward import Attended, arguments, in_binary, shift_for
from translate.compiler.frontends.torch.lowering.attention.frames import WIDEST_HEAD, Frame
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import InKernel, InnerProduct, Map, Node, View
from translate.compiler.graph.sizes import ONE, Size
from translate.compiler.ir import dtypes


def gradient(g: Builder, a: Node, b: Node) -> Node | None:
    """`a @ b`, if one of them is 0 wherever a fused softmax is, and is worked out from that element by element."""
    if not g.attended or a.dtype not in (*dtypes.HALVES, "float32"):
        return None
    if found := _product(g, a, b, by_keys=False):
        return found
    if _is_transposed(a) and (found := _product(g, g.transpose(a), b, by_keys=True)):
        return found
    found = _product(g, b, a, by_keys=True, turns_values=True)
    return found and g.transpose(found)


def _is_transposed(node: Node) -> bool:
    rank = len(node.shape)
    return isinstance(node, View) and node.detail == [*range(rank - 2), rank - 1, rank - 2] and node.kind == "permute"


def _product(g: Builder, weights: Node, values: Node, by_keys: bool, turns_values: bool = False) -> Node | None:
    """`weights` is [..., queries, keys], whichever of those is summed over."""
    softmaxes = [each for each in frames.sources(g, weights) if each in g.attended]
    width = values.shape[-2 if turns_values else -1]
    if len(softmaxes) != 1 or width == ONE or width.hint > WIDEST_HEAD:
        return None
    (softmax,) = softmaxes
    forward: Attended = g.attended[softmax]
    given, is_safe = g.softmaxes[softmax]
    shape = forward.shape
    if weights.shape[-2:] != shape[-2:] or ONE in shape[-2:]:
        return None
    masking = masks.masking_of(g, given, shape)
    may_empty_rows = any(each.seen_if is not None and each not in masking.banded for each in masking.masks)
    if not is_safe and (may_empty_rows or not masks.has_no_empty_row(g, masking.band, shape)):
        # The NaN of a row with no key reaches outside the band.
        masking = masks.Masking(masking.masks)
    frame = Frame(g, shape, {}, masking.settled, masking.dropped)
    shares = frame.known[softmax] = g.make(InKernel, shape, softmax.dtype, forward.top)
    # The scores need the very bits that their top was taken of, so they take the forward pass's form.
    scores, is_binary = in_binary(g, frame.of(given)) if forward.is_binary else (frame.of(given), False)
    rebuilt, factor = _unscaled(g, frame.of(weights))
    inner, others = frames.contents(scores, rebuilt)
    if is_binary != forward.is_binary or not _vanishes(rebuilt, shares) or not frame.is_apart(others):
        return None
    g.sizes.at_most(width, Size.of(WIDEST_HEAD))
    shift, offset = (each and g.expand(each, shape) for each in _offsets(g, forward, is_safe))
    values = g.reshape(values, (*shape[:-2], *values.shape[-2:]))
    fields: dict[str, Any] = {"values": g.transpose(values) if turns_values else values, "products": inner}
    fields |= {"scores": scores, "shares": shares, "weights": rebuilt, "is_binary": is_binary, "is_by_keys": by_keys}
    fields |= {"band": masking.band.transposed() if by_keys else masking.band, "shift": shift, "offset": offset}
    fields["ends"] = masks.ends_of(g, masking, shape, by_keys, keeps_empty_rows=not is_safe)
    fields["is_tf32"] = g.is_tf32 and values.dtype == "float32"
    args = arguments(fields, [*others, *filter(None, [shift, offset])])
    result = (*shape[:-2], shape[-1 if by_keys else -2], width)
    if factor is None:
        return graph.AttentionGradient(result, values.dtype, args, origin=g.origin, **fields)
    total = graph.AttentionGradient(result, "float32", args, origin=g.origin, **fields)
    return g.cast(g.map("mul", total, factor.value), values.dtype)


def _unscaled(g: Builder, weights: Node) -> tuple[Node, graph.Fill | None]:
    """The weights without a last factor that is one number, and that factor. It costs less after the loop."""
    scaled = weights
    while isinstance(scaled, Map) and scaled.op in ("cast", "round_to", "same"):
        scaled = scaled.args[0]
    # In float16 the weights could overflow without it.
    if weights.dtype == "bfloat16" and isinstance(scaled, Map) and scaled.op == "mul":
        rest, factor = scaled.args
        if isinstance(factor, graph.Fill) and scaled.dtype == "float32":
            return g.cast(rest, weights.dtype), factor
    return weights, None


def _offsets(g: Builder, forward: Attended, is_safe: bool) -> tuple[Node | None, Node]:
    """What to take off the scores. Adding the two first loses bits of the second, which only a half type can spare."""
    shift = shift_for(g, forward.top)
    offset = g.map("log2", forward.weight)
    offset = g.map("where", g.map("eq", forward.weight, 0), 0, offset) if is_safe else offset
    if forward.is_binary and forward.values.dtype in dtypes.HALVES:  # other scores may hold a mask's huge number
        return None, g.keep(g.map("add", shift, offset))
    return shift, g.keep(offset)


def _vanishes(node: Node, shares: Node) -> bool:
    """Whether it is 0 where the shares are, unless something is infinite."""
    known: dict[Node, bool] = {}
    for each in graph.ancestors([node], lambda each: not isinstance(each, Map)):
        args = [known[arg] for arg in each.args] if isinstance(each, Map) else []
        match getattr(each, "op", ""):
            case "mul":
                known[each] = any(args)
            case "truediv" | "neg" | "cast" | "round_to" | "same":
                known[each] = args[0]
            case "add" | "sub" | "where":
                known[each] = all(args[-2:])
            case _:
                known[each] = each is shares or frames.is_zero(each)
    return known[node]


def row_sums(g: Builder, grad: Node, result: Node) -> Node | None:
    """The sum of `grad * result` along each row, for a fused softmax whose only use that gradient is from.

    With `out = (result * f) @ v`, the gradient is `(grad_out @ v.mT) * f`. So the sum is that of `grad_out * out`.
    """
    softmax = frames.unwrapped(result)
    forward: Attended | None = g.attended.get(softmax)
    if forward is None:
        return None
    frame = Frame(g, forward.shape)
    shares = frame.known[softmax] = InKernel(forward.shape, softmax.dtype)
    rebuilt = frame.of(grad)
    if len(frame.taken) != 1 or not isinstance(inner := frame.known[frame.taken[0]], InnerProduct):
        return None
    grad_out, values = g.products[frame.taken[0]]
    ours, theirs = frames.factors(rebuilt, inner), frames.factors(frame.of(forward.weights), shares)
    if frame.by_keys(g.transpose(values)) is not forward.values or not _are_equal(ours, theirs):
        return None
    terms = g.map("mul", frame.by_queries(grad_out), forward.result, dtype="float32")
    return g.reshape(g.reduce(terms, "sum", [len(terms.shape) - 1]), (*result.shape[:-1], ONE))


def _are_equal(*lists: list[tuple[str, Node]] | None) -> bool:
    """Whether they have the same factors, in any order."""
    first, second = (
        each is not None and Counter((op, node.value if isinstance(node, graph.Fill) else node) for op, node in each)
        for each in lists
    )
    return first is not False and first == second
