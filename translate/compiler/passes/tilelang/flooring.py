"""Divides lanes that are not negative by a constant with `//` and `%`, in a kernel that takes pointers.

TileLang vectorizes addresses through those, and not through a division that rounds towards zero. The two agree if the
constant is positive, which the build checks.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.analysis.integers import IntegerFacts, rewrite_with_integers
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import with_blocks
from translate.compiler.passes.tilelang.pointers import is_given_pointers

_MARKED = {"trunc_div": "unchecked_floordiv", "trunc_mod": "unchecked_mod"}
_FLOORING = {"unchecked_floordiv": "floordiv", "unchecked_mod": "mod"}
_MESSAGE = "a constant that divides a tile of indices has to be positive"


def floor_by_constants(program: ir.Program) -> ir.Program:
    if not any(is_given_pointers(each) and walk.ops(each.body, *_MARKED) for each in program.functions):
        return program
    return walk.map_bodies(rewrite_with_integers(program, _marked), lambda function: _checked(function.body, set()))


def _marked(statement: ir.Stmt, known: IntegerFacts) -> ir.Stmt:
    def rule(node: Any) -> Any:
        if not (isinstance(node, ir.Op) and node.name in _MARKED and isinstance(node.type, ir.Tile)):
            return node
        lanes, divisor = node.args
        is_constant = isinstance(divisor, ir.Name) and static.is_static(divisor)
        is_floored = is_constant and bool(build.shape_of(lanes)) and known.is_natural(lanes)
        return replace(node, name=_MARKED[node.name]) if is_floored else node

    is_conditional = bool(walk.ops(statement, "select"))  # the side that is not chosen may divide by anything
    return statement if is_conditional else walk.rewrite(statement, rule)


def _checked(block: ir.Block, positive: set[ir.Expr]) -> ir.Block:
    result: list[ir.Stmt] = []
    for statement in block:
        head = walk.header(statement)
        for op in walk.ops(head, *_FLOORING):
            if op.args[1] not in positive:
                test = build.elementwise("gt", op.args[1], static.ZERO)
                check = build.op("static_assert", (test, static.const(_MESSAGE)), ir.Static())
                result.append(ir.Evaluate(check, location=statement.location))
                positive = positive | {op.args[1]}
        bodies = [_checked(inner, positive) for inner in walk.blocks(statement)]
        result.append(with_blocks(walk.rewrite(head, _floored), bodies))
    return tuple(result)


def _floored(node: Any) -> Any:
    return replace(node, name=_FLOORING[node.name]) if isinstance(node, ir.Op) and node.name in _FLOORING else node
