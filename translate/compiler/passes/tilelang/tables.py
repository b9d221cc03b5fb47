"""Has each gather in a loop of products look up its own rows, as in a table of pages.

It then needs nothing from the chip that the iteration computes, so it can be fetched ahead.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from translate.compiler.ir import buffers, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.emitter import word_of
from translate.compiler.passes.tilelang.pointers import takes_pointers

Vectors = dict[str, buffers.Parallel]  # the loop that fills each buffer which could be computed again here


def look_up_in_gathers(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda each: _Lookups(each.body).result if takes_pointers(each) else each.body)


def _changes_memory(statement: ir.Stmt) -> bool:
    """Whether a load may give another value after it. Any two pointers may meet."""
    places = tuple(place for each in walk.statements((statement,)) for place in buffers.places(each))
    return buffers.touches_arrays(places) or bool(walk.ops_with(statement, "atomic", "barrier"))


class _Lookups:
    def __init__(self, body: ir.Block) -> None:
        assignments = walk.find(body, ir.Assign)
        self.variables = walk.names(tuple(each.target for each in assignments if buffers.is_allocation(each)))
        self.count = 0
        self.result = walk.map_statements(body, lambda statement: [self._loop(statement)])

    def _loop(self, loop: ir.Stmt) -> ir.Stmt:
        if not isinstance(loop, ir.For) or not walk.ops(loop.body, *buffers.PRODUCTS):
            return loop
        return replace(loop, body=self._block(loop.body, {}))

    def _block(self, block: ir.Block, vectors: Vectors) -> ir.Block:
        result = []
        for statement in block:
            if isinstance(statement, buffers.Parallel) and self._is_gather(statement):
                statement = replace(statement, body=self._with_lookups(statement.body, vectors))
            elif isinstance(statement, ir.If):
                statement = walk.map_blocks(statement, partial(self._block, vectors=vectors))
            result.append(statement)
            vectors = self._after(statement, vectors)
        return tuple(result)

    def _is_gather(self, loop: buffers.Parallel) -> bool:
        return len(loop.lanes) > 1 and buffers.touches_arrays(loop) and not _changes_memory(loop)

    def _after(self, statement: ir.Stmt, vectors: Vectors) -> Vectors:
        changed = buffers.writes((statement,))
        if _changes_memory(statement) or changed & vectors.keys():
            return {}
        if not isinstance(statement, buffers.Parallel) or len(statement.lanes) > 1:
            return vectors
        *lets, last = statement.body
        target = last.target if isinstance(last, ir.Assign) else None
        if not (isinstance(target, ir.Op) and target.args[1:] == statement.lanes):
            return vectors
        if not all(isinstance(each, ir.Assign) and isinstance(each.target, ir.Name) for each in lets):
            return vectors
        on_chip = buffers.reads((statement,)) & (self.variables | walk.names(tuple(buffers.buffers_in(statement))))
        return vectors | dict.fromkeys(walk.names(target.args[0]), statement) if on_chip <= vectors.keys() else vectors

    def _with_lookups(self, body: ir.Block, vectors: Vectors) -> ir.Block:
        """The body, which first computes each element of those vectors that it reads."""
        lookups: list[ir.Stmt] = []
        known: dict[ir.Op, ir.Name] = {}

        def look_up(node: Any) -> Any:
            if not (buffers.is_op(node, "at") and getattr(node.args[0], "id", "") in vectors):
                return node
            if node not in known:
                loop = vectors[node.args[0].id]
                value = walk.rewrite(_element(loop), lambda each: node.args[1] if each == loop.lanes[0] else each)
                value = walk.rewrite(value, look_up)
                self.count += 1
                known[node] = ir.Name(f"{word_of(node.args[0])}#row{self.count}", node.type)
                lookups.append(ir.Assign(known[node], value))
            return known[node]

        def before_its_use(statement: ir.Stmt) -> list[ir.Stmt]:
            lookups.clear()
            statement = walk.rewrite(statement, look_up)
            return [*lookups, statement]

        return tuple(each for statement in body for each in before_its_use(statement))


def _element(loop: buffers.Parallel) -> ir.Expr:
    """What the loop puts in each element, with its own variables written out."""
    values: dict[str, ir.Expr] = {}
    for assignment in walk.find(loop.body, ir.Assign):
        value = walk.substitute(assignment.value, values)
        values |= {name.id: value for name in walk.targets(assignment) if not buffers.is_buffer(name)}
    return value
