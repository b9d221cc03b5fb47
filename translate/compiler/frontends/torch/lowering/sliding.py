"""Windows that slide over an image, as those of a convolution or a pooling do."""

from dataclasses import dataclass
from typing import Any

from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.sizes import Shape, Size


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    length: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.length - 1) * self.dilation + 1

    @property
    def is_spaced(self) -> bool:
        """Whether it is both strided and dilated. Its dilation is then written out as zeros in the weight."""
        return self.stride > 1 and self.dilation > 1

    @property
    def phase_length(self) -> int:
        """How many taps fall in each phase of the stride."""
        return -(-(self.reach if self.is_spaced else self.length) // self.stride)

    @property
    def phase_dilation(self) -> int:
        return 1 if self.is_spaced else self.dilation


def slides(g: Builder, lengths: Any, *others: Any) -> list[Slide]:
    """One for each axis, from the lengths, strides, paddings and dilations. A single number serves all axes."""
    columns = [each if len(each) == len(lengths) else each * len(lengths) for each in (lengths, *others)]
    return [Slide(*map(g.sizes.fixed, row)) for row in zip(*columns, strict=True)]


def windows(g: Builder, x: Node, moves: list[Slide], counts: Shape, fill: float = 0, overhangs: bool = False) -> Node:
    """The last axes become the windows' positions, and their elements follow."""
    first = len(x.shape) - len(moves)
    for axis, (move, count) in enumerate(zip(moves, counts, strict=True), first):
        needed = (count - 1) * move.stride + move.reach
        if move.padding or overhangs:
            x = g.pad(x, axis, Size.of(move.padding), g.sizes.named(needed), fill)
        x = g.windows(x, axis, count, move.length, move.stride, move.dilation)
    return x


def windows_back(g: Builder, y: Node, moves: list[Slide], sizes: Shape, fill: float = 0) -> Node:
    """For each element of an input of these sizes, the results of the windows that hold it, the last window first."""
    first = len(y.shape) - len(moves)
    for axis, (move, size) in enumerate(zip(moves, sizes, strict=True), first):
        spaced = g.dilate(y, axis, move.stride, fill)
        length = g.sizes.named(size + (move.reach - 1))
        padded = g.pad(spaced, axis, Size.of(move.reach - 1 - move.padding), length, fill)
        y = g.windows(padded, axis, size, move.length, 1, move.dilation)
    return y
