"""Which variables may still be read."""

from dataclasses import replace

from translate.ir import nodes as ir
from translate.ir import walk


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


def without_dead_stores(block: ir.Block) -> ir.Block:
    """Drops the assignments whose value nothing reads."""
    return _pruned(block, set(), set())[0]


def _pruned(block: ir.Block, live: set[str], at_jump: set[str]) -> tuple[ir.Block, set[str]]:
    kept: list[ir.Stmt] = []
    for statement in reversed(block):
        bound = {name.id for name in walk.targets(statement)}
        if isinstance(statement, ir.Assign) and not (bound & live or walk.has_effects(statement.value)):
            kept += [ir.Comment(statement.comment)] * bool(statement.comment)
            continue
        if isinstance(statement, ir.If):
            (then, a), (otherwise, b) = (_pruned(each, live, at_jump) for each in walk.blocks(statement))
            statement, live = replace(statement, then=then, otherwise=otherwise), a | b
        elif isinstance(statement, ir.For | ir.While):
            live = live | (walk.reads(statement) if isinstance(statement, ir.While) else set())
            while not (inner := _pruned(statement.body, live, live))[1] - bound <= live:
                live = live | (inner[1] - bound)
            statement = replace(statement, body=inner[0])
        else:
            live = (at_jump if isinstance(statement, ir.Break | ir.Continue) else live) - bound
        live = live | walk.reads(statement)
        kept.append(statement)
    return tuple(reversed(kept)), live
