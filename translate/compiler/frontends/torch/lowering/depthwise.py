"""Convolutions whose groups have one input channel each. They are sums over windows, and no matrix products."""

import math

from translate.compiler.frontends.torch.lowering import implicit_convolutions as implicit
from translate.compiler.frontends.torch.lowering.sliding import Slide, windows, windows_back
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.layouts import channels_first, has_channels_last
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import ONE, Shape, Size
from translate.compiler.ir.schedule import AUTO

_MANY_TAPS = 25  # that pay for turning an image, and perhaps its result too


def _slid(
    g: Builder, x: Node, weight: Node, moves: list[Slide], is_transposed: bool, counts: Shape
) -> tuple[Node, Node]:
    """[batch, channels, positions..., taps...], and the weight with its taps in that order."""
    if not is_transposed:
        return windows(g, x, moves, counts), weight
    for axis in range(2, len(weight.shape)):
        weight = g.flip(weight, axis)
    return windows_back(g, x, moves, counts), weight


def convolve(g: Builder, x: Node, weight: Node, moves: list[Slide], is_transposed: bool, counts: Shape) -> Node:
    """`x` is [batch, groups, sizes...], and `weight` is [groups, outputs of each, taps...]."""
    patches, weight = _slid(g, x, weight, moves, is_transposed, counts)
    spread = g.reshape(weight, (*weight.shape[:2], *[ONE] * len(moves), *weight.shape[2:]))
    terms = g.map("mul", g.unsqueeze(patches, 2), spread, dtype=wide(patches.dtype))
    return g.reduce(terms, "sum", range(-len(moves), 0), is_serial=True)


def suits_channels_last(g: Builder, x: Node, weight: Node, moves: list[Slide], groups: Size) -> bool:
    """Each tap then loads whole vectors. In torch's order it shifts a row, whose elements have to be loaded singly."""
    if groups == ONE or not x.shape[1] == weight.shape[0] == groups or weight.shape[1] != ONE:
        return False
    if (choice := g.choose(implicit.IMPLICIT)) != AUTO:
        return choice
    has_many_taps = math.prod(move.length for move in moves) >= _MANY_TAPS
    return implicit.has_vectors(x) and (has_channels_last(x) or has_many_taps)


def with_channels_last(
    g: Builder, x: Node, weight: Node, bias: Node | None, moves: list[Slide], is_transposed: bool, shape: Shape
) -> Node:
    rank = len(shape)
    image = g.permute(implicit.with_channels_last(g, x), channels_first(shape))
    patches, weight = _slid(g, image, weight, moves, is_transposed, shape[2:])
    patches = g.permute(patches, [0, *range(2, rank), 1, *range(rank, len(patches.shape))])
    filters = g.keep(g.permute(weight, [*range(2, rank), 1, 0]))
    terms = g.map("mul", patches, g.permute(filters, [-2, -1, *range(len(moves))]), dtype=wide(x.dtype))
    y = g.reshape(g.reduce(terms, "sum", range(rank, len(terms.shape)), is_serial=True), terms.shape[:rank])
    y = g.cast(y if bias is None else g.map("add", y, bias), x.dtype)
    return g.permute(y, channels_first(shape))
