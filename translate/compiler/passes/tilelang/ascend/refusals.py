"""Refuses what Ascend has no instruction for."""

from collections.abc import Iterator

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.pointers import is_given_pointers
from translate.core.diagnostics import refuse

_ATOMICS = ("add", "max", "min")


def refuse_missing(program: ir.Program) -> ir.Program:
    for function in program.functions:
        if is_given_pointers(function):
            raise refuse("T110", "a kernel that takes pointers cannot be translated for Ascend", function.location)
        for statement in walk.statements(function.body):
            for problem in _problems(statement):
                raise refuse("T110", problem, statement.location or function.location)
    return program


def _problems(statement: ir.Stmt) -> Iterator[str]:
    header = walk.header(statement)
    for atomic in walk.find(header, ir.Atomic):
        if atomic.name not in _ATOMICS:
            yield f"TileLang has no atomic `{atomic.name}` on Ascend"
        if atomic.scope == "sys":
            yield "an atomic on Ascend does not reach other devices"
        # Nothing can wait on an atomic whose result nobody reads, so its order has no effect.
        if atomic.order != "relaxed" and not isinstance(statement, ir.Evaluate):
            yield f"an atomic on Ascend orders no other access, and this one has the order `{atomic.order}`"
    if walk.ops(header, "directed"):
        yield "Ascend's arithmetic rounds only to nearest"
    for value in walk.find(header, ir.Expr):
        if isinstance(value.type, ir.Tile) and static.literal(dtypes.of(value)) == "float64":
            yield "Ascend has no float64"
