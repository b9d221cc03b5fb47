"""Picks the axes of size 1 along which a padded box needs no bounds check.

A box that lies outside its array is undefined, so no result depends on this choice. Authors still count on padding
where they step before an array, as in `row - 1`, so only an index that merely counts goes without a check.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.analysis.integers import IntegerFacts, rewrite_with_integers
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk


def drop_unit_checks(program: ir.Program) -> ir.Program:
    marked = rewrite_with_integers(ir.Program(tuple(map(_as_counting, program.functions))), _mark)
    pairs = zip(program.functions, marked.functions, strict=True)
    return ir.Program(tuple(replace(function, body=new.body) for function, new in pairs))


def _as_counting(function: ir.Function) -> ir.Function:
    """The function as if nothing overflowed, and every parameter that divides were a count."""
    divisors = {static.resolve(op.args[1]) for op in walk.ops(function.body, "floordiv", "mod", "cdiv")}
    parameters = (replace(each, is_count=each.is_count or each.name in divisors) for each in function.parameters)
    return replace(function, parameters=tuple(parameters), indices_fit=True)


def _mark(statement: ir.Stmt, known: IntegerFacts) -> ir.Stmt:
    def rule(node: Any) -> Any:
        if not isinstance(node, ir.View):
            return node
        axes = {axis for axis, size in enumerate(node.shape) if static.is_one(size)} - node.may_miss
        counting = {axis for axis in axes if known.is_natural(node.offsets[axis])}
        return replace(node, non_negative=node.non_negative | counting)

    return walk.rewrite(statement, rule)
