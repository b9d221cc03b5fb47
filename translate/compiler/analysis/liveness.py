"""Which variables may still be read."""

from dataclasses import replace

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk


def live_before(block: ir.Block, live: set[str]) -> set[str]:
    """The variables that may be read before they are set, given those that are read after the block."""
    for statement in reversed(block):
        inner = [live_before(body, live) for body in walk.blocks(statement)]
        bound = {name.id for name in walk.targets(statement)}
        if isinstance(statement, ir.If):
            live = inner[0] | inner[1]
        elif inner:
            live = live | (inner[0] - bound)
        else:
            live = live - bound
        live = live | walk.reads(statement)
    return live


def without_dead_stores(block: ir.Block, keeps_constants: bool = False) -> ir.Block:
    """Drops the assignments whose value nothing reads. Until types are spelled out, a constant may be read by one."""
    return _pruned(block, set(), set(), keeps_constants)[0]


def _without_dead_items(statement: ir.Assign, live: set[str]) -> ir.Assign:
    match statement.target, statement.value:
        case ir.Op("tuple", targets), ir.Op("tuple", values):
            pairs = [
                (target, value)
                for target, value in zip(targets, values, strict=True)
                if walk.names(target) & live or static.is_static(target) or walk.has_effects(value)
            ]
            if len(pairs) == 1:
                return replace(statement, target=pairs[0][0], value=pairs[0][1])
            if 0 < len(pairs) < len(targets):
                kept, sources = zip(*pairs, strict=True)
                return replace(statement, target=static.pack(kept), value=static.pack(sources))
    return statement


def _pruned(block: ir.Block, live: set[str], at_jump: set[str], keeps_constants: bool) -> tuple[ir.Block, set[str]]:
    """The block without dead stores, and what is live before it. `at_jump` is live where a jump lands."""
    kept: list[ir.Stmt] = []
    for statement in reversed(block):
        bound = {name.id for name in walk.targets(statement)}
        is_kept = keeps_constants and any(map(static.is_static, walk.targets(statement)))
        if isinstance(statement, ir.Assign) and not (is_kept or bound & live or walk.has_effects(statement.value)):
            if statement.comment:
                kept.append(ir.Comment(statement.comment))
            continue
        if isinstance(statement, ir.Assign):
            statement = _without_dead_items(statement, live)
        if isinstance(statement, ir.If):
            then, live_then = _pruned(statement.then, live, at_jump, keeps_constants)
            otherwise, live_otherwise = _pruned(statement.otherwise, live, at_jump, keeps_constants)
            statement = replace(statement, then=then, otherwise=otherwise)
            live = live_then | live_otherwise
        elif isinstance(statement, ir.For | ir.While):
            if isinstance(statement, ir.While):
                live = live | walk.reads(statement)
            while True:  # what one iteration reads is live at the end of the one before
                body, live_body = _pruned(statement.body, live, live, keeps_constants)
                if live_body - bound <= live:
                    break
                live = live | (live_body - bound)
            statement = replace(statement, body=body)
        else:
            live = (at_jump if isinstance(statement, ir.Break | ir.Continue) else live) - bound
        live = live | walk.reads(statement)
        kept.append(statement)
    return tuple(reversed(kept)), live
