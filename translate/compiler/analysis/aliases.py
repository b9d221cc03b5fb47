"""Completes the `roots` of arrays: every parameter whose memory a variable may view, on any path or iteration."""

import itertools
from collections import defaultdict
from dataclasses import replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk

Roots = dict[str, frozenset[str]]  # for each variable, those that its type may lack


def complete_roots(program: ir.Program) -> ir.Program:
    """Callers come first, since a helper's parameters share their roots if any call gives them one array."""
    shared: dict[str, Roots] = defaultdict(dict)
    done: list[ir.Function] = []
    for function in reversed(program.functions):
        done.append(_completed(function, shared[function.name]))
        for call in walk.find(done[-1].body, ir.Call):
            for callee in map(program.function, walk.callees(call)):
                for (a, first), (b, second) in itertools.permutations(walk.arguments(call, callee).items(), 2):
                    if walk.roots(first) & walk.roots(second):
                        shared[callee.name][a] = shared[callee.name].get(a, frozenset()) | {b}
    return ir.Program(tuple(reversed(done)))


def _completed(function: ir.Function, shared: Roots) -> ir.Function:
    assignments = [pair for each in walk.find(function.body, ir.Assign) for pair in _pairs(each.target, each.value)]
    known = dict(shared)
    while True:
        before = dict(known)
        for name, value in assignments:
            known[name] = known.get(name, frozenset()) | _roots(value, known)
        if known == before:
            break

    def widen(node: Any) -> Any:
        kind = getattr(node, "type", None)
        if not isinstance(kind, ir.Array | ir.ArrayList) or (roots := _roots(node, known)) == walk.roots(node):
            return node
        if isinstance(kind, ir.ArrayList):
            return replace(node, type=ir.ArrayList(replace(kind.element, roots=roots)))
        return replace(node, type=replace(kind, roots=roots))

    return replace(function, body=walk.rewrite(function.body, widen)) if known else function


def _pairs(target: ir.Expr, value: ir.Expr) -> list[tuple[str, ir.Expr]]:
    """Each array variable that an assignment binds, with its value."""
    if isinstance(target, ir.Op) and isinstance(value, ir.Op) and value.name == "tuple":
        return [pair for each in zip(target.args, value.args, strict=True) for pair in _pairs(*each)]
    return [(target.id, value)] if isinstance(target, ir.Name) and walk.roots(target) else []


def _roots(array: ir.Expr, known: Roots) -> frozenset[str]:
    if isinstance(array, ir.Name):
        return walk.roots(array) | known.get(array.id, frozenset())
    operands = [arg for arg in getattr(array, "args", ()) if walk.roots(arg)]
    return walk.roots(array).union(*(_roots(arg, known) for arg in operands))
