"""Renames a variable that a loop or branch reuses for a value of another type.

Triton and cuTile carry every variable that exists outside a region through it, and so reject the new type even when
nothing reads the variable again.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.analysis.liveness import live_before
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.statements import with_blocks


def rename_retyped(program: ir.Program) -> ir.Program:
    def rename(function: ir.Function) -> ir.Block:
        outer = {parameter.name.id: parameter.name.type for parameter in function.parameters}
        return _block(function.body, outer, set(outer), set(), Namer.of(function))

    return walk.map_bodies(program, rename)


def _same(a: ir.Type, b: ir.Type) -> bool:
    if isinstance(a, ir.Tile) and isinstance(b, ir.Tile):
        return static.same_shape(a.shape, b.shape) and dtypes.equal(a.dtype, b.dtype)
    return a == b and not static.is_static(a)


def _bound(block: ir.Block) -> dict[str, ir.Type]:
    """The types that the block leaves its variables with."""
    return {name.id: name.type for statement in walk.statements(block) for name in walk.targets(statement)}


def _always_bound(block: ir.Block) -> set[str]:
    found: set[str] = set()
    for statement in block:
        if isinstance(statement, ir.If):
            found |= _always_bound(statement.then) & _always_bound(statement.otherwise)
        elif isinstance(statement, ir.Assign):
            found |= walk.names(statement.target)
    return found


def _block(block: ir.Block, outer: dict[str, ir.Type], sure: set[str], live_after: set[str], namer: Namer) -> ir.Block:
    """`sure` are the variables that have a value, whichever branches are compiled."""
    types = dict(outer)
    result: list[ir.Stmt] = []
    for position, statement in enumerate(block):
        if not walk.blocks(statement):
            types |= _bound((statement,))
            sure = sure | _always_bound((statement,))
            result.append(statement)
            continue
        live = live_before(block[position + 1 :], live_after)
        if isinstance(statement, ir.For) and statement.counter.id in types.keys() - live:
            statement = _with_own_counter(statement, block[:position], types, namer)
        if not isinstance(statement, ir.If):  # the next iteration may read it
            live |= live_before((statement,), live)
        bodies = _bodies(statement, types, sure, live, namer)
        sure = sure | _always_bound((statement,))
        result.append(with_blocks(statement, bodies))
        types |= _bound_after(statement, bodies) | _bound((walk.header(statement),))
    return tuple(result)


def _with_own_counter(loop: ir.For, before: ir.Block, types: dict[str, ir.Type], namer: Namer) -> ir.For:
    """The variable of the counter's name may have another type, on any of the paths that lead here."""
    old = loop.counter
    earlier = [name.type for each in walk.statements(before) for name in walk.targets(each) if name.id == old.id]
    if static.is_static(old) or all(_same(kind, old.type) for kind in (types[old.id], *earlier)):
        return loop
    new = namer.fresh(f"{old.id}_inner", f"{old.id}_local")
    return replace(loop, counter=replace(old, id=new), body=_renamed(loop.body, old.id, new))


def _bodies(
    statement: ir.Stmt, types: dict[str, ir.Type], sure: set[str], live: set[str], namer: Namer
) -> list[ir.Block]:
    """The blocks of a loop or a branch, with a new name for each variable that changes type and is dead after them."""
    is_static = isinstance(statement, ir.If) and static.is_static(statement.condition)
    seen = dict(types)
    counters = _bound((walk.header(statement),))
    seen |= counters
    bodies = []
    for body in walk.blocks(statement):
        carried = {} if is_static else _bound(body)
        for name, kind in carried.items():
            is_counter = name in counters and all(loop.counter.id != name for loop in walk.find(body, ir.For))
            is_retyped = name not in live and not is_counter and name in seen and not _same(seen[name], kind)
            if is_retyped and (
                name in sure | counters.keys() or name not in live_before(body, set())
            ):  # or there may be nothing to copy
                body = _rename(body, name, namer.fresh(f"{name}_inner", f"{name}_local"), seen[name])
            else:
                seen.setdefault(name, kind)
        bodies.append(_block(body, types | counters, sure | counters.keys(), live, namer))
    return bodies


def _bound_after(statement: ir.Stmt, bodies: list[ir.Block]) -> dict[str, ir.Type]:
    """The variables that outlast a region: those of both branches, or of either under a compile-time `if`."""
    if not isinstance(statement, ir.If):
        return {}
    then, otherwise = map(_bound, bodies)
    if static.is_static(statement.condition):
        return then | otherwise
    return {name: otherwise[name] for name in then if name in otherwise}


def _renamed(body: ir.Block, old: str, new: str) -> ir.Block:
    def rule(node: Any) -> Any:
        return replace(node, id=new) if isinstance(node, ir.Name) and node.id == old else node

    return walk.rewrite(body, rule)


def _rename(body: ir.Block, old: str, new: str, kind: ir.Type) -> ir.Block:
    renamed = _renamed(body, old, new)
    if old not in live_before(body, set()):
        return renamed
    return (ir.Assign(ir.Name(new, kind), ir.Name(old, kind)), *renamed)
