"""Decides how much of a file stays on TileLang along with its refused programs."""

from collections.abc import Collection

import libcst as cst

from translate.compiler.frontends.python.dependencies import Dependencies
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.tilelang import syntax
from translate.compiler.frontends.tilelang.outline import Outline


def statements(resolver: Resolver, outline: Outline, lines: Collection[int]) -> set[cst.CSTNode]:
    """The factories of the programs on these lines, the code that calls them, and all that either needs.

    That code hands a bare program to TileLang's compiler, so a factory that it calls stays too, unless it is a `jit`.
    """
    source, dependencies = resolver.main, Dependencies(resolver.main)
    homes = {
        program: {source.top_statement(node) for node in (program, *launches)}
        for program, launches in outline.programs.items()
    }
    with_kernels = {statement for each in homes.values() for statement in each}
    held = {source.top_statement(program) for program in homes if source.location(program).line in lines}
    while True:
        others = with_kernels - held
        users = dependencies.with_users(held, others) - others
        needed = dependencies.with_needs(users, others)
        joining = {each for each in needed & others if "jit" not in syntax.decorators(resolver, source, each)}
        joining |= {statement for each in homes.values() if each & held for statement in each} - held
        if not joining:
            return needed - others
        held |= joining
