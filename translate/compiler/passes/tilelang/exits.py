"""Keeps the early returns of a kernel that takes pointers as jumps.

Otherwise all that follows a `return` under a flag is written out once for each side.
"""

from dataclasses import replace

from translate.compiler.ir import buffers, build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.pointers import is_given_pointers


def keep_exits(program: ir.Program) -> ir.Program:
    def change(kernel: ir.Function) -> ir.Function:
        return replace(kernel, body=_exits(kernel.body)) if is_given_pointers(kernel) else kernel

    return walk.map_kernels(program, change)


def _exits(block: ir.Block) -> ir.Block:
    """A `return` in a loop, or one that flags alone decide, is left to be nested."""
    result: list[ir.Stmt] = []
    for statement in block:
        if not isinstance(statement, ir.If):
            result.append(statement)
        elif static.is_static(statement.condition):
            result.append(walk.map_blocks(statement, _exits))
        elif _ends_in_return(statement.then):
            result += [_leaving(statement, statement.condition, statement.then), *_exits(statement.otherwise)]
        elif _ends_in_return(statement.otherwise):
            test = build.negate(statement.condition)
            result += [_leaving(statement, test, statement.otherwise), *_exits(statement.then)]
        else:
            result.append(walk.map_blocks(statement, _exits))
    return tuple(result)


def _ends_in_return(block: ir.Block) -> bool:
    code = [each for each in block if not isinstance(each, ir.Comment)]
    return bool(code) and isinstance(code[-1], ir.Return) and len(walk.find(block, ir.Return)) == 1


def _leaving(branch: ir.If, test: ir.Expr, block: ir.Block) -> ir.If:
    def jump(statement: ir.Stmt) -> ir.Stmt:
        return replace(buffers.step("exit"), location=statement.location, comment=statement.comment)

    body = tuple(jump(each) if isinstance(each, ir.Return) else each for each in block)
    return replace(branch, condition=test, then=body, otherwise=())
