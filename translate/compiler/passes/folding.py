"""Drops the branches that a helper cannot take, once it is written out with a literal for a flag."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.passes.inlining import retype
from translate.compiler.passes.statements import comment_of


def fold_decided_branches(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _fold)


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
