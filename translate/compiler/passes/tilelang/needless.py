"""Drops the assignments of a variable to itself, which a hint such as `n = multiple_of(n, 64)` leaves."""

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.statements import comment_of


def drop_self_assignments(program: ir.Program) -> ir.Program:
    """A loop that assigns to its counter is not taken to count."""

    def change(statement: ir.Stmt) -> ir.Block:
        match statement:
            case ir.Assign(ir.Name() as name, value) if name == value and name.type == value.type:
                return comment_of(statement)
        return (statement,)

    return walk.map_all_statements(program, change)
