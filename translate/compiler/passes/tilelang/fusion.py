"""Joins neighbouring loops over the same fragments, and drops the fragments that only one loop then uses.

Loops that reach arrays or write shared memory stay alone: TileLang vectorizes and guards a loop as a whole.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from translate.compiler.ir import buffers, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.cleaning import moved, whole_buffer
from translate.compiler.passes.tilelang.emitter import word_of


def fuse_loops(program: ir.Program) -> ir.Program:
    def fuse(function: ir.Function) -> ir.Block:
        fragments: set[str] = set()
        for statement in walk.statements(function.body):
            match statement:
                case ir.Assign(target, ir.Op("alloc_fragment", (_, _))):  # with no scope for the launcher to pick
                    fragments |= walk.names(target)
        body = _fuse(function.body, fragments)
        uses = walk.mentions(body)
        lone = _maybe_only_filled(body) & fragments
        return walk.map_statements(body, lambda statement: [_as_step(_to_scalars(statement, fragments, uses), lone)])

    return walk.map_bodies(program, fuse)


@dataclass
class _Private:
    """A loop that reaches no array, and writes only fragments. What it touches is kept, as it may grow long."""

    loop: buffers.Parallel
    family: set[str]  # the fragments that it visits element by element
    reads: set[str]
    writes: set[str]


def _as_private(statement: ir.Stmt, fragments: set[str]) -> _Private | None:
    if not isinstance(statement, buffers.Parallel) or buffers.touches_arrays(statement):
        return None
    writes = buffers.writes((statement,))
    written_buffers = {name.id for name in buffers.buffers_in(statement)} & writes
    if not written_buffers <= fragments or walk.find(statement, ir.Evaluate):
        return None
    visited = walk.names(tuple(whole_buffer(element, statement) for element in walk.ops(statement, "at")))
    return _Private(statement, visited & fragments, buffers.reads((statement,)), writes)


def _fuse(block: ir.Block, fragments: set[str]) -> ir.Block:
    result: list[ir.Stmt | _Private] = []
    for statement in block:
        statement = walk.map_blocks(statement, lambda inner: _fuse(inner, fragments))
        private = _as_private(statement, fragments)
        while private and (joined := _join(result, private)):
            private = joined
        result.append(private or statement)
    return tuple(each.loop if isinstance(each, _Private) else each for each in result)


def _join(before: list[ir.Stmt | _Private], second: _Private) -> _Private | None:
    """Takes the last loop out of `before`, if only comments and scalars that can come first stand between."""
    at = next((n for n in reversed(range(len(before))) if not isinstance(before[n], ir.Comment | ir.Assign)), None)
    if at is None or not isinstance(first := before[at], _Private):
        return None
    if not static.same_shape(first.loop.extents, second.loop.extents) or not first.family & second.family:
        return None
    scalars = tuple(each for each in before[at + 1 :] if isinstance(each, ir.Assign))
    if buffers.reads(scalars) & first.writes or buffers.writes(scalars) & first.reads:
        return None
    comments = [each for each in before[at + 1 :] if isinstance(each, ir.Comment)]
    before[at:] = scalars
    loop = replace(first.loop, body=(*_commented(first.loop), *comments, *_commented(second.loop)), comment="")
    return _Private(loop, first.family | second.family, first.reads | second.reads, first.writes | second.writes)


def _commented(loop: buffers.Parallel) -> ir.Block:
    return (*loop.body[:-1], replace(loop.body[-1], comment=loop.comment or loop.body[-1].comment))


def _to_scalars(loop: ir.Stmt, fragments: set[str], uses: Counter[str]) -> ir.Stmt:
    """Makes a scalar of each fragment that only this loop uses, and that it writes before it reads."""
    if not isinstance(loop, buffers.Parallel):
        return loop
    inside = walk.mentions(loop)
    local: set[str] = set()
    read: set[str] = set()
    for statement in loop.body:
        read |= buffers.reads((statement,))
        for name in (buffers.writes((statement,)) & fragments) - read:
            if inside[name] + 1 == uses[name] and isinstance(statement, ir.Assign):  # the other use is its allocation
                local.add(name)

    def rule(node: Any) -> Any:
        is_local = buffers.is_op(node, "at") and getattr(node.args[0], "id", "") in local
        return ir.Name(f"{node.args[0].id}@element", node.type) if is_local else node

    return replace(loop, body=_without_namesakes(walk.rewrite(_commented(loop), rule)), comment="")


def _without_namesakes(body: ir.Block) -> ir.Block:
    """`y = a + b` and `y[i] = cast(y)` become one line, since they cannot both keep the name."""
    uses = walk.mentions(body)
    result: list[ir.Stmt] = []
    for statement in body:
        last = result[-1] if result else None
        if isinstance(last, ir.Assign) and isinstance(last.target, ir.Name) and isinstance(statement, ir.Assign):
            name = last.target.id
            is_only_read = name.endswith("@element") and uses[name] == 2 and name in walk.names(statement.value)
            is_cast = buffers.is_op(statement.value, "cast") and not (last.comment and statement.comment)
            if is_only_read and is_cast and word_of(last.target) == word_of(buffers.holder(statement.target)):
                comment = result.pop().comment or statement.comment
                statement = replace(walk.substitute(statement, {name: last.value}), comment=comment)
        result.append(statement)
    return tuple(result)


def _maybe_only_filled(block: ir.Block) -> set[str]:
    """The buffers that a block fills, and whose every other use in it depends on the constants."""
    filled = {name for each in block if _is_fill(each) for name in buffers.writes((each,))}
    inner = (_maybe_only_filled(body) for each in block for body in walk.blocks(each))
    return (filled - _surely_used(block) if filled else filled).union(*inner)


def _surely_used(block: ir.Block) -> set[str]:
    found: set[str] = set()
    for statement in block:
        if _is_fill(statement) or buffers.is_allocation(statement) or _may_change_nothing(statement):
            continue
        inner = [_surely_used(each) for each in walk.blocks(statement)]
        if isinstance(statement, ir.If) and static.is_static(statement.condition):
            found |= set.intersection(*inner)
        elif reduction := buffers.step_of(statement, "reduce_into"):  # which takes its source's layout
            found |= walk.names(reduction.args[1])
        elif not _may_not_run(statement):
            found |= walk.names(walk.header(statement)).union(*inner)
    return found


def _may_not_run(loop: ir.Stmt) -> bool:
    """Whether it counts whole tiles, of which the constants may leave none."""
    if not isinstance(loop, ir.For) or not static.is_static(loop.stop):
        return False
    return buffers.is_op(static.resolve(loop.stop), "floordiv")


def _may_change_nothing(statement: ir.Stmt) -> bool:
    """As `x[i] = y[i] if FLAG else x[i]` may, which TileLang then drops."""
    if not (isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Op)):
        return False
    return statement.value.name == "select" and statement.target in walk.ops(statement.value, "at")


def _is_fill(loop: ir.Stmt) -> bool:
    if not (isinstance(loop, buffers.Parallel) and len(loop.body) == 1 and isinstance(only := loop.body[0], ir.Assign)):
        return False
    return bool(whole_buffer(only.target, loop)) and buffers.is_op(only.value, "full")


def _as_step(loop: ir.Stmt, lone: set[str]) -> ir.Stmt:
    """A loop that only copies or fills has a shorter spelling. A fill gives no layout, which the `lone` may need."""
    if not (isinstance(loop, buffers.Parallel) and len(loop.body) == 1 and isinstance(loop.body[0], ir.Assign)):
        return loop
    only = loop.body[0]
    if pair := moved(loop):
        return replace(buffers.step("copy", *pair), location=loop.location, comment=only.comment)
    if _is_fill(loop) and (buffer := whole_buffer(only.target, loop)) and buffer.id not in lone:
        return replace(buffers.step("fill", only.value, buffer), location=loop.location, comment=only.comment)
    return loop
