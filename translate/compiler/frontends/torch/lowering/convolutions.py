"""Convolutions, as matrix products whose operands are plain boxes. `implicit_convolutions.py` has the other way.

The input is first packed: padded, with its channels last. A tap of the kernel then shifts the whole matrix of pixels by
a number of rows. The rows that belong to the padding are computed too, and dropped. A transposed convolution is a plain
one with an output channel for each phase of its stride.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.frontends.torch.lowering import depthwise
from translate.compiler.frontends.torch.lowering import implicit_convolutions as implicit
from translate.compiler.frontends.torch.lowering.products import multiply
from translate.compiler.frontends.torch.lowering.sliding import Slide, slides, windows
from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder, resized
from translate.compiler.graph.graph import Node, replaced
from translate.compiler.graph.index import ORIGIN, Position, checked, flat, unflat
from translate.compiler.graph.sizes import ONE, ZERO, Shape, Size, product
from translate.compiler.ir import dtypes


def _phases(g: Builder, x: Node, axis: int, count: Size, stride: int) -> Node:
    """Splits an axis, padded to `count` strides, into those and their phases."""
    padded = g.pad(x, axis, ZERO, count * stride)
    return g.reshape(padded, resized(x.shape, axis, count, Size.of(stride)))


def _weight_phases(g: Builder, weight: Node, axis: int, move: Slide) -> Node:
    spaced = g.dilate(weight, axis, move.dilation) if move.is_spaced else weight
    return _phases(g, spaced, axis, Size.of(move.phase_length), move.stride)


def _padded(g: Builder, x: Node, weight: Node, moves: list[Slide], counts: Shape) -> tuple[Node, Node, list[Size]]:
    """The padded input, the weight to match, and how many strides each padded axis has.

    Along all axes but the last, each phase of the stride is an image of its own, so both get an axis for the phases.
    """
    rows: list[Size] = []
    for n, (move, count) in enumerate(zip(moves, counts, strict=True)):
        axis = 3 + 2 * n
        rows.append(g.sizes.named(count + (move.reach - 1) // move.stride, f"padded_{g.sizes.word(count)}"))
        x = g.pad(x, axis, Size.of(move.padding), rows[-1] * move.stride)
        if n < len(moves) - 1:
            x = _phases(g, x, axis, rows[-1], move.stride)
            weight = _weight_phases(g, weight, axis, move)
    return x, weight, rows


def _plain(g: Builder, x: Node, weight: Node, moves: list[Slide], counts: Shape) -> Node:
    """[batch, groups, channels, sizes...] by [groups, outputs, channels, taps...].

    The result is [groups, outputs, batch, counts...].
    """
    batch, groups, channels = x.shape[:3]
    outputs = weight.shape[1]
    last = moves[-1]
    vector = 128 // dtypes.bits(x.dtype)  # rows start on 16 bytes
    width = g.sizes.cdiv(channels, vector, "vectors") * vector
    x, weight, rows = _padded(g, g.pad(x, 2, ZERO, width), g.pad(weight, 2, ZERO, width), moves, counts)
    outer = range(3, len(x.shape) - 1, 2)
    packed = g.keep(g.permute(x, [1, *(axis + 1 for axis in outer), 0, *outer, -1, 2]))
    filters = g.permute(weight, [0, *(axis + 1 for axis in outer), *outer, 1, -1, 2])
    if last.dilation == 1:  # neighbouring pixels are one run of memory
        filters = g.keep(g.reshape(filters, (*filters.shape[:-2], width * last.length)))
    else:
        filters = g.transpose(g.keep(filters), -2, -3)
    grid = (batch, *rows)
    image = packed.shape[len(moves) :]
    # The matrix ends at the last pixel that is wanted, so that no tap reads past the packed input.
    spare = [ORIGIN + (padded - wanted) for padded, wanted in zip(rows, counts, strict=True)]
    pixels = g.sizes.named(product(grid) - flat([ORIGIN, *spare], grid).start, "pixels")

    def patch(at: Position) -> Position:
        taps = at[len(moves) : -2]
        moved = (
            ORIGIN,
            *(tap * move.phase_dilation for tap, move in zip(taps, moves[:-1], strict=False)),
            taps[-1] * last.dilation if last.dilation > 1 else ORIGIN,
            at[-2],
        )
        return (*at[: len(moves)], flat(moved, image) + at[-1] * (width * last.stride))

    runs = g.reshape(packed, (*packed.shape[: len(moves)], product(image)))
    patches = g.view(runs, (*filters.shape[:-2], filters.shape[-1], pixels), "patches", patch, moves)
    y = multiply(g, filters, patches, len(filters.shape) - 3)
    return _cropped(g, y, (groups, outputs, batch, *counts), grid)


def _cropped(g: Builder, x: Node, shape: Shape, grid: Shape) -> Node:
    """The last axis runs over a grid, of which only a corner is wanted."""
    kept = len(x.shape) - 1

    def target(at: Position) -> Position:
        return (*at[:kept], *map(checked, unflat(at[-1], grid), shape[kept:]))

    return g.view(x, shape, "crop", lambda at: (*at[:kept], flat(at[kept:], grid)), grid, target=target)


def _transposed(g: Builder, x: Node, weight: Node, moves: list[Slide], counts: Shape) -> Node:
    """A transposed convolution, with the layouts of `_plain`."""
    outputs = weight.shape[1]
    inner: list[Slide] = []
    steps: list[Size] = []
    for n, (move, count) in enumerate(zip(moves, counts, strict=True)):
        axis = 3 + 2 * n
        weight = g.flip(_weight_phases(g, weight, axis, move), axis)
        padding = (move.phase_length - 1) * move.phase_dilation - move.padding // move.stride
        inner.append(Slide(move.phase_length, 1, padding, move.phase_dilation))
        steps.append(g.sizes.cdiv(count + move.padding % move.stride, move.stride, f"{g.sizes.word(count)}_steps"))
    axes = range(3, len(weight.shape), 2)
    strides = [Size.of(move.stride) for move in moves]
    weight = g.permute(weight, [0, 1, *(axis + 1 for axis in axes), 2, *axes])
    weight = g.reshape(weight, (weight.shape[0], outputs * product(strides), *weight.shape[2 + len(moves) :]))
    y = _plain(g, x, weight, inner, tuple(steps))
    y = g.reshape(y, resized(y.shape, 1, outputs, *strides))
    rank = len(moves)
    y = g.permute(y, [0, 1, 2 + rank, *(axis for n in range(rank) for axis in (3 + rank + n, 2 + n))])
    y = g.reshape(y, (*y.shape[:3], *(a * b for a, b in zip(steps, strides, strict=True))))
    for axis, (move, count) in enumerate(zip(moves, counts, strict=True), 3):
        y = _trimmed(g, y, axis, Size.of(move.padding % move.stride), count)
    return y


def _trimmed(g: Builder, x: Node, axis: int, start: Size, count: Size) -> Node:
    if x.shape[axis] == count:
        return x

    def target(at: Position) -> Position:
        return replaced(at, axis, checked(at[axis] - start, count))

    shape = resized(x.shape, axis, count)
    return g.view(x, shape, "crop", lambda at: replaced(at, axis, at[axis] + start), (axis, start), target=target)


def _grouped(g: Builder, x: Node, axis: int, groups: Size) -> Node:
    return g.reshape(x, resized(x.shape, axis, groups, g.sizes.exact(x.shape[axis], groups, "group_size")))


def _convolve(
    g: Builder, x: Node, weight: Node, moves: list[Slide], is_transposed: bool, groups: Size, shape: Shape
) -> Node:
    x, weight = _grouped(g, x, 1, groups), _grouped(g, weight, 0, groups)
    weight = g.transpose(weight, 1, 2) if is_transposed else weight
    if x.shape[2] == ONE and (groups != ONE or weight.shape[1] == ONE):
        x, weight = (g.reshape(each, resized(each.shape, 2)) for each in (x, weight))
        return g.reshape(g.cast(depthwise.convolve(g, x, weight, moves, is_transposed, shape[2:]), x.dtype), shape)
    convolve = _transposed if is_transposed else _plain
    y = convolve(g, x, weight, moves, shape[2:])
    y = g.reshape(g.permute(y, [2, 0, 1, *range(3, len(y.shape))]), shape)
    return g.make(graph.Map, shape, y.dtype, y, op="same")  # so that this is the layout that is stored


def _best_way(
    g: Builder,
    x: Node,
    weight: Node,
    bias: Node | None,
    moves: list[Slide],
    is_transposed: bool,
    groups: Size,
    shape: Shape,
) -> Node:
    if implicit.suits(g, x, weight, moves, is_transposed, groups):
        return implicit.convolve(g, x, weight, bias, moves, is_transposed, shape)
    if depthwise.suits_channels_last(g, x, weight, moves, groups):
        return depthwise.with_channels_last(g, x, weight, bias, moves, is_transposed, shape)
    y = _convolve(g, x, weight, moves, is_transposed, groups, shape)
    return y if bias is None else g.map("add", y, g.along(bias, 1, len(shape)))


@lowers("convolution")
def _convolution(g: Builder, out: Result, x: Node, weight: Node, bias: Node | None, *rest: Any) -> Node:
    stride, padding, dilation, is_transposed, _, groups = rest
    moves = slides(g, weight.shape[2:], stride, padding, dilation)
    return _best_way(g, x, weight, bias, moves, is_transposed, Size.of(groups), out.shape)


def _weight_gradient(g: Builder, x: Node, grad: Node, moves: list[Slide], groups: Size) -> Node:
    count = len(moves)
    patches = _grouped(g, windows(g, x, moves, grad.shape[2:]), 1, groups)
    patches = g.permute(patches, [1, 0, *range(3, 3 + count), 2, *range(3 + count, 3 + 2 * count)])
    pixels = product(patches.shape[1 : 2 + count])
    patches = g.reshape(patches, (groups, pixels, product(patches.shape[2 + count :])))
    rows = g.permute(_grouped(g, grad, 1, groups), [1, 2, 0, *range(3, 3 + count)])
    # The patches are many times the input, so they are gathered and never written.
    patches = replace(patches, kind="gathered") if isinstance(patches, graph.View) else patches
    return multiply(g, g.reshape(rows, (*rows.shape[:2], pixels)), patches)


@lowers("convolution_backward")
def _convolution_backward(g: Builder, out: Result, grad: Node, x: Node, weight: Node, *rest: Any) -> list[Node]:
    _, stride, padding, dilation, is_transposed, _, groups, _ = rest
    moves = slides(g, weight.shape[2:], stride, padding, dilation)
    groups = Size.of(groups)
    image, windowed = (grad, x) if is_transposed else (x, grad)
    of_bias = g.reduce(grad, "sum", [0, *range(2, len(grad.shape))])
    if implicit.suits(g, x, weight, moves, is_transposed, groups):
        of_weight = implicit.weight_gradient(g, image, windowed, moves)
    else:
        of_weight = g.reshape(_weight_gradient(g, image, windowed, moves, groups), weight.shape)
    of_input = _best_way(g, grad, weight, None, moves, not is_transposed, groups, x.shape)
    return [of_input, of_weight, g.reshape(g.cast(of_bias, weight.dtype), grad.shape[1:2])]
