"""What the passes for Ascend share: new buffers, and the statements that move whole tiles."""

import itertools
from dataclasses import replace

from translate.compiler.ir import buffers, build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.emitter import word_of

LOADS = ("dma_load", "load_operand")
CUBE_STEPS = ("load_operand", "move_operand", "cube_product", "move_product")
TRANSFERS = ("dma_load", "dma_store", *CUBE_STEPS)  # the scalar unit starts these, outside any vector region


class Names:
    """Makes names that no other pass has."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._numbers = itertools.count()

    def fresh(self, word: str, kind: ir.Type) -> ir.Name:
        return ir.Name(f"{word}#{self._mark}{next(self._numbers)}", kind)

    def like(self, buffer: ir.Expr, suffix: str, dtype: ir.Expr | None = None) -> ir.Name:
        return self.fresh(word_of(buffer) + suffix, ir.Tile(dtype or dtypes.of(buffer), build.shape_of(buffer)))


def element(buffer: ir.Expr) -> ir.Op:
    """The one that a loop over the whole buffer is at."""
    return buffers.at(buffer, buffers.lanes(len(build.shape_of(buffer))))


def for_each(buffer: ir.Expr, value: ir.Expr, augmented: bool = False) -> buffers.Parallel:
    return buffers.parallel(build.shape_of(buffer), [ir.Assign(element(buffer), value, augmented)])


def allocation(buffer: ir.Name, op: str = "alloc_shared", **options: object) -> ir.Assign:
    args = static.pack(build.shape_of(buffer)), dtypes.of(buffer)
    return ir.Assign(buffer, build.op(op, args, buffer.type, **options))


def in_place_of(old: ir.Stmt, *new: ir.Stmt) -> list[ir.Stmt]:
    """With the old one's line, and its comment on the last."""
    located = [replace(each, location=old.location) for each in new]
    return [*located[:-1], replace(located[-1], comment=old.comment)]
