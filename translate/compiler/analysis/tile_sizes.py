"""Finds the constants that size a tile. Code does not compile unless each is a positive power of two."""

from collections.abc import Iterator

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def tile_sizes(program: ir.Program, block: ir.Block) -> set[ir.Expr]:
    """Those that are compiled whenever the block is, in it or in the program's helpers that it calls."""
    headers = tuple(header for header in _always_compiled(block) if not walk.ops(header, *walk.LAZY_OPS))
    shapes = {build.shape_of(node) for node in walk.find(headers, ir.Expr)}
    sizes = {static.resolve(size) for shape in shapes for size in shape}
    helpers = {function.name: function for function in program.functions}
    for call in walk.find(headers, ir.Call):
        if isinstance(call.callee, ir.FunctionRef) and call.callee.name in helpers:
            callee = helpers[call.callee.name]
            inner = {size.id for size in tile_sizes(program, callee.body) if isinstance(size, ir.Name)}
            sizes |= {static.resolve(value) for name, value in walk.arguments(call, callee).items() if name in inner}
    return sizes


def _always_compiled(block: ir.Block) -> Iterator[ir.Stmt]:
    """The headers of the statements that are compiled whenever the block is."""
    for statement in block:
        if not is_compile_time(statement):
            yield walk.header(statement)
            for inner in walk.blocks(statement):
                yield from _always_compiled(inner)
        elif any(isinstance(each, ir.Return | ir.Break | ir.Continue) for each in walk.statements((statement,))):
            return


def is_compile_time(statement: ir.Stmt) -> bool:
    """Whether it is a branch or an unrolled loop whose blocks may be left out at compile time."""
    if isinstance(statement, ir.If):
        return static.is_static(statement.condition)
    return isinstance(statement, ir.For) and static.is_static(statement.counter)
