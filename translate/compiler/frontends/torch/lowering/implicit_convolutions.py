"""Convolutions as products that gather their patches from an image with its channels last.

Nothing is padded, and the result has its channels last too. So one layer hands its image to the next as it is.
"""

from dataclasses import replace

from translate.compiler.frontends.torch.lowering.products import multiply
from translate.compiler.frontends.torch.lowering.sliding import Slide
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.index import Position, checked, unflat
from translate.compiler.graph.layouts import channels_first, channels_last, has_channels_last
from translate.compiler.graph.sizes import ONE, Shape, Size, product
from translate.compiler.ir.schedule import AUTO, Choice

_FEWEST_CHANNELS, _VECTOR = 32, 8
_FEWEST_PIXELS = 256  # of an image that gets tiles of its own
IMPLICIT = Choice("implicit_convolution", (AUTO, False, True), default=AUTO)


def suits(g: Builder, x: Node, weight: Node, moves: list[Slide], is_transposed: bool, groups: Size) -> bool:
    """An input in torch's order has to be copied either way, and a padded copy makes for a faster product."""
    if groups != ONE or ONE in weight.shape[:2] or (is_transposed and any(move.stride > 1 for move in moves)):
        return False
    if (choice := g.choose(IMPLICIT)) != AUTO:
        return choice
    return has_vectors(x) and (is_pointwise(moves) or not isinstance(x, graph.Input))


def has_vectors(x: Node) -> bool:
    """Whether a pixel's channels make for wide loads."""
    return x.shape[1].hint >= _FEWEST_CHANNELS and x.shape[1].hint % _VECTOR == 0


def is_pointwise(moves: list[Slide]) -> bool:
    return all((move.length, move.stride, move.padding) == (1, 1, 0) for move in moves)


def _is_read_in_place(x: Node, moves: list[Slide]) -> bool:
    """Whether each image is a matrix of channels by pixels already."""
    pixels = product(x.shape[2:]).hint
    return isinstance(x, graph.Input) and is_pointwise(moves) and pixels >= _FEWEST_PIXELS and pixels % _VECTOR == 0


def with_channels_last(g: Builder, x: Node) -> Node:
    """In memory. That takes no copy if it is there already, or if the kernel that makes it can store it so."""
    return g.keep(g.permute(x, channels_last(x.shape)))


def _patches(g: Builder, x: Node, moves: list[Slide], counts: Shape) -> Node:
    """[taps..., pixels, channels]: for each tap, the pixels that it meets."""
    image = with_channels_last(g, x)
    batch, *sizes, channels = image.shape
    taps = tuple(Size.of(move.length) for move in moves)
    shape = (*taps, batch * product(counts), channels)
    if is_pointwise(moves):
        return g.reshape(image, shape)

    def source(at: Position) -> Position:
        picture, pixel = unflat(at[-2], (batch, product(counts)))
        rows = zip(unflat(pixel, counts), at, moves, sizes, strict=False)
        moved = (
            checked(index * move.stride + tap * move.dilation - Size.of(move.padding), size)
            for index, tap, move, size in rows
        )
        return picture, *moved, at[-1]

    return g.view(image, shape, "patches", source, (moves, counts), fill=0)


def convolve(
    g: Builder, x: Node, weight: Node, bias: Node | None, moves: list[Slide], is_transposed: bool, shape: Shape
) -> Node:
    batch, outputs, *counts = shape
    axes = range(2, len(shape))
    if is_transposed:
        weight = g.transpose(weight, 0, 1)
        for axis in axes:
            weight = g.flip(weight, axis)
        moves = [replace(move, padding=move.reach - 1 - move.padding) for move in moves]
    if _is_read_in_place(x, moves):
        matrices = g.transpose(g.reshape(x, (*x.shape[:2], product(counts))))
        filters = g.transpose(g.reshape(weight, weight.shape[:2]))
        y = multiply(g, matrices, g.expand(filters, (batch, *filters.shape)))
    else:
        filters = g.permute(weight, [*axes, 0, 1])
        filters = filters if is_pointwise(moves) or has_channels_last(weight) else g.keep(filters)
        y = multiply(g, _patches(g, x, moves, tuple(counts)), g.transpose(filters), len(moves))
    y = y if bias is None else g.map("add", y, bias)
    return g.permute(g.reshape(y, (batch, *counts, outputs)), channels_first(shape))


def weight_gradient(g: Builder, x: Node, grad: Node, moves: list[Slide]) -> Node:
    """[channels of `grad`, channels of `x`, taps...]"""
    batch, outputs, *counts = grad.shape
    if _is_read_in_place(x, moves):
        rows = g.reshape(with_channels_last(g, grad), (batch, product(counts), outputs))
        matrices = g.reshape(x, (*x.shape[:2], product(counts)))
        found = multiply(g, g.transpose(rows), g.transpose(matrices), taps=1)
        return g.reshape(found, (*found.shape, *[ONE] * len(moves)))
    patches = _patches(g, x, moves, tuple(counts))
    rows = g.transpose(g.reshape(with_channels_last(g, grad), (batch * product(counts), outputs)))
    found = multiply(g, g.expand(rows, (*patches.shape[:-2], *rows.shape)), patches)
    return g.permute(found, [-2, -1, *range(len(moves))])
