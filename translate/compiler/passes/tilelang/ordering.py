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
