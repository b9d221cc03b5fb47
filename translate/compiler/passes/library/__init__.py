"""Spells out the ops that only some targets have a call for, in terms of those that all have.

An op that takes several steps becomes a helper function of the program, which is then treated like the user's own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.library import arrangements, assembly, products, randomness
from translate.compiler.passes.library.writing import Helpers
from translate.compiler.passes.statements import with_blocks

_SPELLINGS: dict[str, Callable[[Helpers, ir.Op], ir.Expr]] = {
    **arrangements.SPELLINGS,
    **randomness.SPELLINGS,
    "assembly": assembly.spell_out,
    "packed_dot": products.spell_out,
}


def spell_out_library(program: ir.Program, unrolls: bool = False) -> ir.Program:
    """A target that `unrolls` can move a tile's elements only by distances that are known at compile time."""
    functions: list[ir.Function] = []
    for function in program.functions:
        if walk.ops(function.body, *_SPELLINGS):
            helpers = Helpers(functions, function.location, unrolls)
            function = replace(function, body=walk.map_statements(function.body, partial(_statement, helpers)))
        functions.append(function)
    return ir.Program(tuple(functions))


def spell_out_library_unrolled(program: ir.Program) -> ir.Program:
    return spell_out_library(program, unrolls=True)


def _statement(helpers: Helpers, statement: ir.Stmt) -> list[ir.Stmt]:
    def rule(node: Any) -> Any:
        is_listed = isinstance(node, ir.Op) and node.name in _SPELLINGS
        return _SPELLINGS[node.name](helpers, node) if is_listed else node

    helpers.location = statement.location or helpers.location
    return [with_blocks(walk.rewrite(walk.header(statement), rule), walk.blocks(statement))]
