"""Joins a variable with its numbered copy, as in `start_2 = start`, which merges the branches of an `if`."""

import re
from dataclasses import replace

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import renaming, static, walk
from translate.compiler.passes.statements import comment_of


def join_copies(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(map(_joined, program.functions)))


def _joined(function: ir.Function) -> ir.Function:
    parameters = walk.names(tuple((each.name, each.parts) for each in function.parameters))
    for copy, original in dict.fromkeys(filter(None, map(_copied, walk.statements(function.body)))):
        if not re.fullmatch(rf"{re.escape(original)}_\d+", copy) or {copy, original} & parameters:
            continue
        if _only_feeds(function.body, original, copy):
            function = renaming.renamed(function, {copy: original})
            function = replace(function, body=walk.map_statements(function.body, _without_self_copy))
    return function


def _copied(statement: ir.Stmt) -> tuple[str, str] | None:
    """The two names of `copy = original`, for a run-time value."""
    match statement:
        case ir.Assign(target=ir.Name() as copy, value=ir.Name() as original) if not static.is_static(original):
            return copy.id, original.id
    return None


def _without_self_copy(statement: ir.Stmt) -> list[ir.Stmt]:
    names = _copied(statement)
    return list(comment_of(statement)) if names and names[0] == names[1] else [statement]


def _only_feeds(block: ir.Block, original: str, copy: str) -> bool:
    """Whether the original lives only on straight lines from its assignment to a copy, on which the copy is dead."""
    is_alive = False
    for statement in block:
        if is_alive and _copied(statement) == (copy, original):
            is_alive = False
        elif is_alive:
            if copy in walk.names(statement) or not isinstance(statement, ir.Assign | ir.Comment):
                return False
        elif isinstance(statement, ir.Assign) and original in walk.names(statement.target):
            if {original, copy} & walk.names(statement.value) or copy in walk.names(statement.target):
                return False
            is_alive = True
        elif original in walk.names(walk.header(statement)) or not all(
            _only_feeds(inner, original, copy) for inner in walk.blocks(statement)
        ):
            return False
    return not is_alive
