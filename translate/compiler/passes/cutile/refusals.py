"""Refuses what cuTile has no form for, before any pass has moved it."""

from collections.abc import Iterator

from translate.compiler.ir import dtypes, walk
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.resources import rules

_SPELLINGS = {"to_cutile", "operator", "cutile"}


def refuse_what_is_missing(program: ir.Program) -> ir.Program:
    problems = [
        Diagnostic("T110", reason, statement.location or function.location)
        for function in program.functions
        for statement in walk.statements(function.body)
        for reason in _reasons(walk.header(statement))
    ]
    if problems:
        raise Refusal(*dict.fromkeys(problems))
    return program


def _reasons(statement: ir.Stmt) -> Iterator[str]:
    for node in walk.walk(statement):
        if isinstance(node, ir.Op) and not _SPELLINGS & rules("ops")[node.name].keys():
            yield f"cuTile has no counterpart of `{node.name}`"
        elif isinstance(node, ir.Call) and node.targets:
            yield "a cuTile kernel cannot take a function as an argument"
        elif isinstance(node, ir.Atomic) and node.name in ("max", "min") and _is_of_halves(node):
            yield f"cuTile has no atomic {node.name} of these floats, and no compare-and-swap to build it from"


def _is_of_halves(value: ir.Expr) -> bool:
    return dtypes.always(dtypes.of(value), *dtypes.HALVES)


def is_of_floats(value: ir.Expr) -> bool:
    return dtypes.always(dtypes.of(value), *dtypes.FLOATS)
