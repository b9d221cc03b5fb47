"""Renames a variable that a loop or branch reuses for a value of another type.

Triton and cuTile carry every variable that exists outside a region through it, and so reject the new type even when
nothing reads the variable again.
"""

from dataclasses import replace

from translate.ir import dtypes, static, walk
from translate.ir import nodes as ir
from translate.ir.liveness import live_before
from translate.ir.naming import Namer


def rename_retyped(program: ir.Program) -> ir.Program:
    def rename(function: ir.Function) -> ir.Block:
        outer = {parameter.name.id: parameter.name.type for parameter in function.parameters}
        return _block(function.body, outer, set(), Namer.of(function))

    return walk.map_bodies(program, rename)


def _same(a: ir.Type, b: ir.Type) -> bool:
    if isinstance(a, ir.Tile) and isinstance(b, ir.Tile):
        return static.same_shape(a.shape, b.shape) and dtypes.equal(a.dtype, b.dtype)
    return a == b and not static.is_static(a)


def _bound(block: ir.Block) -> dict[str, ir.Type]:
    """The types that the block leaves its variables with."""
    return {name.id: name.type for statement in walk.statements(block) for name in walk.targets(statement)}


def _block(block: ir.Block, outer: dict[str, ir.Type], live_after: set[str], namer: Namer) -> ir.Block:
    types, result = dict(outer), list[ir.Stmt]()
    for position, statement in enumerate(block):
        if not walk.blocks(statement):
            types |= _bound((statement,))
            result.append(statement)
            continue
        live = live_before(block[position + 1 :], live_after)
        is_loop = not isinstance(statement, ir.If)
        live |= live_before((statement,), live) if is_loop else set()
        is_static = isinstance(statement, ir.If) and static.is_static(statement.condition)
        seen, bodies = dict(types), []
        for body in walk.blocks(statement):
            for name, kind in ({} if is_static else _bound(body)).items():
                is_counter = isinstance(statement, ir.For) and name == statement.counter.id
                if name not in live and not is_counter and name in seen and not _same(seen[name], kind):
                    body = _rename(body, name, namer.fresh(f"{name}_inner", f"{name}_local"), seen[name])
                else:
                    seen.setdefault(name, kind)
            bodies.append(_block(body, types | _bound((walk.header(statement),)), live, namer))
        inner = iter(bodies)
        result.append(walk.map_blocks(statement, lambda _, inner=inner: next(inner)))  # type: ignore[misc]
        after = [_bound(body) for body in bodies]
        kept = {
            name
            for name in after[0] | after[-1]
            if is_static or (not is_loop and name in after[0] and name in after[1])
        }
        types |= {name: kind for name, kind in (after[0] | after[-1]).items() if name in kept} | _bound(
            (walk.header(statement),)
        )
    return tuple(result)


def _rename(body: ir.Block, old: str, new: str, kind: ir.Type) -> ir.Block:
    renamed = walk.rewrite(
        body, lambda node: replace(node, id=new) if isinstance(node, ir.Name) and node.id == old else node
    )
    return (ir.Assign(ir.Name(new, kind), ir.Name(old, kind)), *renamed) if old in live_before(body, set()) else renamed
