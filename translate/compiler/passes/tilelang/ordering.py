"""Adds barriers between a block's accesses, and tells them from the source's own.

Ours guard only arrays that the kernel writes. The source's may guard any that shares memory with those, so no load is
fetched ahead of one.
"""

from dataclasses import replace

from translate.compiler.ir import buffers, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.barriers import insert_barriers
from translate.compiler.passes.tilelang.pointers import is_given_pointers


def order_threads(program: ir.Program) -> ir.Program:
    own = {id(op) for kernel in program.kernels for op in walk.ops(kernel.body, "barrier")}

    def mark(statement: ir.Stmt) -> list[ir.Stmt]:
        barrier = buffers.step_of(statement, "barrier")
        is_added = barrier and id(barrier) not in own
        return [replace(buffers.step("added_barrier"), comment=statement.comment) if is_added else statement]

    def marked(kernel: ir.Function) -> ir.Function:
        return replace(kernel, body=walk.map_statements(kernel.body, mark)) if is_given_pointers(kernel) else kernel

    return walk.map_kernels(insert_barriers(program), marked)


def order_staged_updates(program: ir.Program) -> ir.Program:
    """An update in place needs no barrier, unless shared memory hands its elements to other threads."""
    return walk.map_bodies(program, lambda function: _with_update_barriers(function.body))


def _with_update_barriers(block: ir.Block) -> ir.Block:
    result: list[ir.Stmt] = []
    loads: dict[ir.Expr, bool] = {}  # the arrays read since the last barrier, and whether through shared memory
    for statement in block:
        if buffers.step_of(statement, "barrier", "added_barrier"):
            loads = {}
        elif copy := buffers.step_of(statement, "copy"):
            source, target = map(buffers.holder, copy.args)
            is_staged = bool(copy.option("staged"))
            if target in loads and (is_staged or loads[target]):
                comment = f"# other threads may still be reading {min(walk.roots(target))}"
                result.append(replace(buffers.step("added_barrier"), comment=comment))
                loads = {}
            if isinstance(source.type, ir.Array):
                loads[source] = is_staged or loads.get(source, False)
        result.append(walk.map_blocks(statement, _with_update_barriers))
    return tuple(result)
