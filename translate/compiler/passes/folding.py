"""Drops the branches that cannot be taken, as a helper has once it is written out with a literal for a flag."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, logic, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.inlining import retype
from translate.compiler.passes.statements import comment_of, with_blocks


def fold_decided_branches(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _fold)


def fold_repeated_flags(program: ir.Program) -> ir.Program:
    """Drops the branches that the compile-time `if`s around them rule out."""
    return walk.map_bodies(program, lambda function: _under(function.body, (), walk.assigned(function.body)))


def _under(block: ir.Block, holding: tuple[ir.Expr, ...], variables: set[str]) -> ir.Block:
    result: list[ir.Stmt] = []
    for statement in block:
        test = static.resolve(statement.condition) if isinstance(statement, ir.If) else None
        if test is None or not static.is_static(test) or walk.names(test) & variables:
            result.append(walk.map_blocks(statement, lambda inner: _under(inner, holding, variables)))
            continue
        sides = zip(walk.blocks(statement), (test, build.negate(test)), strict=True)
        then, otherwise = (_under(side, (*holding, holds), variables) for side, holds in sides)
        if (known := logic.decide(test, holding)) is None:
            result.append(with_blocks(statement, (then, otherwise)))
        else:
            result += (*comment_of(statement), *(then if known else otherwise))
    return tuple(result)


def _fold(function: ir.Function) -> ir.Block:
    conditions = (retype(each.condition, _folded) for each in walk.find(function.body, ir.If))
    if not any(isinstance(each, ir.Const) for each in conditions):
        return function.body
    return walk.map_statements(retype(function.body, _folded), _taken)


def _folded(node: Any) -> ir.Expr | None:
    """This reaches the shapes too, which are choices where the branches disagree."""
    if not isinstance(node, ir.Op):
        return None
    if node.name == "select" and isinstance(test := retype(node.args[0], _folded), ir.Const):
        side = node.args[1 if test.value else 2]
        return retype(side, _folded) if static.is_static(side) == static.is_static(node) else None
    if not static.is_static(node):
        return None
    op = replace(node, args=retype(node.args, _folded))
    return op.args[0] if op.name == "max" and static.same(*op.args) else static.fold(op)


def _taken(statement: ir.Stmt) -> ir.Block:
    if isinstance(statement, ir.If) and isinstance(statement.condition, ir.Const):
        return (*comment_of(statement), *(statement.then if statement.condition.value else statement.otherwise))
    return (statement,)
