"""Lets an operand's tile take the order of its array, where only the caller's strides show that.

A transposed matrix would otherwise be fetched one element at a time.
"""

from dataclasses import replace

from translate.compiler.ir import buffers, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.bulk_boxes import layout_of


def allow_column_major(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, _allow)


def _allow(kernel: ir.Function) -> ir.Function:
    parameters = {each.name.id for each in kernel.parameters} - walk.assigned(kernel.body)
    uses = walk.mentions(kernel.body)
    as_operand = walk.mentions(tuple(_plain(side) for op in walk.ops(kernel.body, "gemm") for side in op.args[:2]))
    strides: dict[str, ir.Expr] = {}
    for copy in walk.ops(kernel.body, "copy"):
        match layout_of(copy), copy.args[1]:
            case ir.Op(args=(_, _, ir.Op(args=(_, _)) as steps)), ir.Name(tile):
                is_open = not any(map(static.is_static, steps.args)) and walk.names(steps) <= parameters
                if is_open and uses[tile] == as_operand[tile] + 2:  # its allocation, and this copy
                    strides[tile] = steps

    def change(statement: ir.Stmt) -> list[ir.Stmt]:
        match statement:
            case ir.Assign(ir.Name(tile), ir.Op("alloc_shared") as made) if tile in strides:
                return [replace(statement, value=replace(made, options=(("strides", strides[tile]),)))]
        return [statement]

    return replace(kernel, body=walk.map_statements(kernel.body, change)) if strides else kernel


def _plain(operand: ir.Expr) -> ir.Expr:
    """Without its conversion, and without the dtype that this names."""
    return operand.args[0] if isinstance(operand, ir.Op) and buffers.is_op(operand, "in_dtype") else operand
