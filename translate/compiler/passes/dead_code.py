"""Removes what lowering left unused: variables, empty branches, and parameters that only named a module constant."""

from dataclasses import replace

from translate.compiler.ir import build, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import comment_of


def remove_dead_code(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(map(_clean, program.functions)))


def _is_empty(block: ir.Block) -> bool:
    return all(isinstance(statement, ir.Comment) for statement in block)


def _clean(function: ir.Function) -> ir.Function:
    read = {name for statement in walk.statements(function.body) for name in walk.reads(statement)}

    def prune(statement: ir.Stmt) -> list[ir.Stmt]:
        comment = list(comment_of(statement))
        if walk.has_effects(walk.header(statement)):
            return [statement]
        if isinstance(statement, ir.Assign) and (
            not walk.names(statement.target) & read or statement.target == statement.value
        ):
            return comment
        if isinstance(statement, ir.If) and statement.then == statement.otherwise:  # they differed in a dropped hint
            return [*comment, *statement.then]
        if isinstance(statement, ir.If) and _is_empty(statement.then):
            comments = comment + [line for line in statement.then if isinstance(line, ir.Comment) and line.text]
            if _is_empty(statement.otherwise):
                return [*comments, *statement.otherwise]
            return [
                *comments,
                ir.If(build.negate(statement.condition), statement.otherwise, location=statement.location),
            ]
        return [statement]

    body = walk.map_statements(function.body, prune)
    if body != function.body:
        return _clean(replace(function, body=body))
    parameters = function.parameters
    unused = [p for p in parameters if p.default is not None and p.name.definition and p.name.id not in read]
    return replace(function, parameters=tuple(p for p in parameters if p not in unused))
