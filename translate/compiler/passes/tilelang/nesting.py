"""Flattens compile-time branches that nest too deeply. TileLang makes two loops of each `if`, and Python allows 20."""

import itertools
from dataclasses import replace

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import comment_of

_MOST_BLOCKS = 19  # beside the launch's `with`


def flatten_deep_branches(program: ir.Program) -> ir.Program:
    def flatten(function: ir.Function) -> ir.Block:
        is_deep = _depth(function.body) > _MOST_BLOCKS
        return walk.map_statements(function.body, _flattened) if is_deep else function.body

    return walk.map_bodies(program, flatten)


def _depth(block: ir.Block) -> int:
    depths = ((2 if isinstance(each, ir.If) else 1) + _depth(inner) for each in block for inner in walk.blocks(each))
    return max(depths, default=0)


def _is_switch(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.If) and static.is_static(statement.condition)


def _flattened(statement: ir.Stmt) -> ir.Block:
    if not (isinstance(statement, ir.If) and _is_switch(statement)):
        return (statement,)
    if not any(map(_is_switch, (*statement.then, *statement.otherwise))):
        return (statement,)
    then = _guarded(statement.condition, statement.then)
    return (*comment_of(statement), *then, *_guarded(build.negate(statement.condition), statement.otherwise))


def _guarded(test: ir.Expr, block: ir.Block) -> ir.Block:
    """One `if` after another, each with no `else`."""
    result: list[ir.Stmt] = []
    for is_switch, run in itertools.groupby(block, _is_switch):
        statements = tuple(run)
        if all(isinstance(each, ir.Comment) for each in statements):
            result += statements
        elif not is_switch:
            result.append(ir.If(test, statements, ()))
        else:
            result += (part for each in statements if isinstance(each, ir.If) for part in _sides(test, each))
    return tuple(result)


def _sides(test: ir.Expr, inner: ir.If) -> list[ir.If]:
    sides = ((inner.condition, inner.then), (build.negate(inner.condition), inner.otherwise))
    return [
        replace(inner, condition=build.elementwise("logical_and", test, condition), then=block, otherwise=())
        for condition, block in sides
        if not all(isinstance(each, ir.Comment) for each in block)
    ]
