"""What many passes need in order to drop, rebuild or move a statement."""

from collections.abc import Iterable

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk


def comment_of(statement: ir.Stmt) -> ir.Block:
    """What stays of a statement that is dropped: its comment, on a line of its own."""
    return (ir.Comment(statement.comment),) if statement.comment else ()


def insert_above_comments(statements: list[ir.Stmt], new: Iterable[ir.Stmt]) -> None:
    """Adds to the end, but for the comments there, which are about what follows."""
    position = len(statements)
    while position and isinstance(statements[position - 1], ir.Comment):
        position -= 1
    statements[position:position] = new


def with_blocks(statement: ir.Stmt, blocks: Iterable[ir.Block]) -> ir.Stmt:
    """The statement with these blocks in place of its own, in the order of `walk.blocks`."""
    remaining = iter(blocks)
    return walk.map_blocks(statement, lambda _: next(remaining))
