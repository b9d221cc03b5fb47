"""`weights @ values` as one node, if the weights are a multiple of a softmax of elementwise ops on products."""

import math
from dataclasses import dataclass
from typing import Any

from translate.compiler.frontends.torch.lowering.attention import frames, masks
from translate.compiler.frontends.torch.lowering.attention.frames import WIDEST_HEAD, Frame
from translate.compiler.graph import graph
from translate.compiler.graph.builder import SPLIT, Builder
from translate.compiler.graph.graph import InKernel, InnerProduct, Map, Node
from translate.compiler.graph.sizes import ONE, Shape, Size, product
from translate.compiler.ir import dtypes
from translate.compiler.ir.schedule import AUTO, Choice

LOG2_E = math.log2(math.e)
_TILE = 64
_BUSY, _LONG = 128, 1024  # with fewer blocks than this, so many keys are split
FLASH_ATTENTION = Choice("flash_attention", (True, False), default=True)


@dataclass(frozen=True)
class Attended:
    """What the gradients need of the forward pass. `top` and `weight` have one element for each query."""

    shape: Shape
    weights: Node
    values: Node
    result: Node
    top: Node
    weight: Node
    is_binary: bool


def attention(g: Builder, weights: Node, values: Node) -> Node | None:
    softmaxes = [each for each in frames.sources(g, weights) if each in g.softmaxes]
    is_narrow = values.shape[-1] != ONE and values.shape[-1].hint <= WIDEST_HEAD
    if len(softmaxes) != 1 or not is_narrow or values.dtype not in (*dtypes.HALVES, "float32"):
        return None
    (softmax,) = softmaxes
    given, is_safe = g.softmaxes[softmax]
    shape = weights.shape
    products = [each for each in frames.sources(g, given) if Frame(g, shape).takes(each)]
    if given.shape[-1] != shape[-1] or shape[-1] == ONE or not products or not _is_multiple(g, weights, softmax):
        return None
    if not g.choose(FLASH_ATTENTION):
        return None
    group = _group(g, shape, [values, *(g.products[each][1] for each in products)])
    masking = masks.masking_of(g, given, shape)
    if group != ONE:
        masking = masks.Masking(masking.masks)
    frame = Frame(g, shape, {}, masking.settled, masking.dropped, group)
    shares = frame.known[softmax] = InKernel(frame.folded, softmax.dtype, origin=g.origin)
    scores, is_binary = in_binary(g, frame.of(given))
    scaled = frame.of(weights)
    inner, others = frames.contents(scores, scaled)
    if not frame.is_apart(others):
        return None
    g.sizes.at_most(values.shape[-1], Size.of(WIDEST_HEAD))
    ends = masks.ends_of(g, masking, shape, by_keys=False, keeps_empty_rows=False)
    fields: dict[str, Any] = {"values": frame.by_keys(values), "products": inner, "scores": scores, "shares": shares}
    fields |= {"weights": scaled, "is_binary": is_binary, "band": masking.band, "is_safe": is_safe}
    fields |= {"ends": tuple(map(frame.by_queries, ends)), "is_tf32": g.is_tf32 and values.dtype == "float32"}
    result, top, weight = _summed(g, (*frame.folded[:-1], values.shape[-1]), arguments(fields, others), fields)
    result = g.reshape(g.cast(result, values.dtype), (*shape[:-1], values.shape[-1]))
    top, weight = (g.reshape(each, (*shape[:-1], ONE)) for each in (top, weight))
    g.attended[softmax] = Attended(shape, weights, values, result, top, weight, is_binary)
    return result


def _is_multiple(g: Builder, weights: Node, softmax: Node) -> bool:
    """Whether the division by each row's total can wait. Not past a `where`, which may hide an empty row's NaN."""
    shares = InKernel(weights.shape, softmax.dtype)
    factors = frames.factors(Frame(g, weights.shape, {softmax: shares}).of(weights), shares)
    is_safe = g.softmaxes[softmax][1]
    return factors is not None and (is_safe or not any(op.startswith("where") for op, _ in factors))


def arguments(fields: dict[str, Any], others: list[Node]) -> tuple[Node, ...]:
    matrices = (matrix for each in fields["products"] for pair in each.pairs for matrix in pair)
    return tuple(dict.fromkeys([*matrices, fields["values"], *fields["ends"], *others]))


def in_binary(g: Builder, scores: Node) -> tuple[Node, bool]:
    """The scores as exponents of 2 if that costs nothing, and whether they are. A mask's huge number could overflow."""
    node = _without_widening(scores)
    is_scaled = isinstance(node, Map) and node.op in ("mul", "truediv") and isinstance(node.args[1], graph.Fill)
    inner = _without_widening(node.args[0]) if is_scaled else node
    if isinstance(node, Map) and node.op == "mul" and isinstance(node.args[0], graph.Fill):
        return in_binary(g, g.map("mul", *reversed(node.args)))
    if not (isinstance(inner, InnerProduct) or (isinstance(inner, Map) and inner.op == "tanh")):
        return scores, False
    factor = g.map(node.op, LOG2_E, node.args[1], dtype="float32") if isinstance(node, Map) and is_scaled else LOG2_E
    return g.map("mul", inner, factor, dtype="float32"), True


def _without_widening(node: Node) -> Node:
    while frames.is_cast(node) and isinstance(node, Map) and node.op != "round_to":
        node = node.args[0]
    return node


def _group(g: Builder, shape: Shape, matrices: list[Node]) -> Size:
    """How many heads share their keys and values, if one tile has room for all their queries."""
    if len(shape) < 3 or shape[-2].hint > _TILE // 2:
        return ONE
    counts = {frames.repeats(g.reshape(each, (*shape[:-2], *each.shape[-2:])), -3) for each in matrices}
    count = counts.pop() if len(counts) == 1 else ONE
    return count if count.hint * shape[-2].hint <= 2 * _TILE and shape[-3].over(count) else ONE


def _summed(g: Builder, shape: Shape, args: tuple[Node, ...], fields: dict[str, Any]) -> tuple[Node, Node, Node]:
    """The result, and each row's top score and weight. Few queries would leave the GPU idle, so the keys are split."""
    *batch, queries, _ = shape
    keys = fields["values"].shape[-2]
    blocks = product(batch).hint * -(-queries.hint // _TILE)
    split = g.choose(SPLIT)
    parts = None
    if split is True or (split == AUTO and blocks < 2 * _BUSY and keys.hint >= _LONG):
        count = f"2 * {product(batch).operand} * ({queries} // {_TILE} + 1)"
        parts = g.parts(count, f"{keys.operand} // 256", max(min(512 // blocks, keys.hint // 256), 2))
        shape = (parts, *shape)
    dtype = "float32" if parts else fields["values"].dtype
    node = graph.Attention(shape, dtype, args, origin=g.origin, parts=parts, **fields)
    top, weight = (g.make(graph.RowStatistic, (*shape[:-1], ONE), "float32", node, which=e) for e in ("top", "weight"))
    if not parts:
        return node, top, weight
    # In the shape of the result, all of it is one kernel.
    common, decay = _common_top(g, g.expand(top, shape), fields["is_binary"])
    weights, total = (g.combine(g.map("mul", each, decay), "sum") for each in (weight, node))
    inverse = g.map("truediv", 1, weights)
    inverse = g.map("where", g.map("eq", weights, 0), 0, inverse) if fields["is_safe"] else inverse
    common, decay = _common_top(g, top, fields["is_binary"])
    return g.map("mul", total, inverse), common, g.combine(g.map("mul", weight, decay), "sum")


def _common_top(g: Builder, tops: Node, is_binary: bool) -> tuple[Node, Node]:
    """The top of all parts, and by how much each part's shares shrink under it."""
    common = g.combine(tops, "max")
    return common, g.map("exp2" if is_binary else "exp", g.map("sub", tops, shift_for(g, common)))


def shift_for(g: Builder, top: Node) -> Node:
    return g.map("where", g.map("eq", top, -math.inf), 0, top)
