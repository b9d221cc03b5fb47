"""Removes the buffers and scalars that nothing needs."""

from collections import Counter
from dataclasses import replace

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import comment_of
from translate.compiler.passes.tilelang.memory import is_plain_cast


def remove_unused(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _sweep(function.body))


def write_in_place(program: ir.Program) -> ir.Program:
    """A value that is made only to be moved or converted is made where it ends up."""
    return walk.map_bodies(program, lambda function: _Forwarder(function.body).result)


def _is_needed(statement: ir.Stmt, needed: set[str]) -> bool:
    if walk.blocks(statement):
        inner = (each for block in walk.blocks(statement) for each in block)
        return isinstance(statement, ir.While) or any(_is_needed(each, needed) for each in inner)
    holders = tuple(map(buffers.holder, buffers.places(statement)))
    elements = tuple(place for place in buffers.places(statement) if buffers.is_op(place, "at", "region"))
    is_store = buffers.touches_arrays(elements)
    if not holders:
        return not isinstance(statement, ir.Comment)
    return is_store or bool(walk.names(holders) & needed or walk.ops_with(statement, "atomic"))


def _sweep(body: ir.Block) -> ir.Block:
    needed: set[str] = set()
    statements = list(walk.statements(body))[::-1]
    while True:
        count = len(needed)
        for statement in statements:
            if _is_needed(statement, needed):
                needed |= walk.names((buffers.inputs(statement), buffers.places(statement)))
        if len(needed) == count:
            break

    def prune(statement: ir.Stmt) -> list[ir.Stmt]:
        is_same = isinstance(statement, ir.Assign) and statement.target == statement.value
        if isinstance(statement, ir.Comment) or (_is_needed(statement, needed) and not is_same):
            if isinstance(statement, ir.If) and all(isinstance(each, ir.Comment) for each in statement.then):
                flipped = replace(statement, condition=build.negate(statement.condition), then=statement.otherwise)
                return [*statement.then, replace(flipped, otherwise=())]
            return [statement]
        inner = [each for each in walk.statements((statement,)) if isinstance(each, ir.Comment) and each.text]
        return [*comment_of(statement), *inner]

    return walk.map_statements(body, prune)


def moved(statement: ir.Stmt) -> tuple[ir.Name, ir.Name] | None:
    """The two buffers, if the statement is a loop that only copies one to the other."""
    if not isinstance(statement, buffers.Parallel) or len(statement.body) != 1:
        return None
    assignment = statement.body[0]
    if not isinstance(assignment, ir.Assign):
        return None
    value = assignment.value
    value = value.args[0] if isinstance(value, ir.Op) and is_plain_cast(value) else value
    source, target = (whole_buffer(side, statement) for side in (value, assignment.target))
    return (source, target) if source and target else None


def _renamed(statement: ir.Stmt) -> tuple[ir.Name, ir.Name] | None:
    match statement:
        case ir.Assign(target=ir.Name() as target, value=ir.Name() as source):
            return source, target
    return None


def whole_buffer(element: ir.Expr, loop: buffers.Parallel) -> ir.Name | None:
    """The buffer, if the loop visits each of its elements in order."""
    if not (isinstance(element, ir.Op) and element.name == "at" and isinstance(buffer := element.args[0], ir.Name)):
        return None
    is_whole = element.args[1:] == loop.lanes and static.same_shape(build.shape_of(buffer), loop.extents)
    return buffer if is_whole else None


class _Forwarder:
    def __init__(self, body: ir.Block) -> None:
        self.uses = walk.mentions(body)
        statements = list(walk.statements(body))
        self.writers: Counter[str] = Counter()
        for statement in statements:
            self.writers.update(buffers.writes((walk.header(statement),)))
        copies = (copy for each in statements if (copy := buffers.step_of(each, "copy")))
        self.loaded = walk.names(tuple(copy.args[1] for copy in copies if buffers.is_op(copy.args[0], "region")))
        self.replaced: dict[str, ir.Expr] = {}
        forwarded = self._block(body)
        self.result = walk.substitute(forwarded, self.replaced)

    def _block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            pair = moved(statement) or _renamed(statement)
            if pair and self._skip(statement, *pair, result):
                result += comment_of(statement)
            else:
                result.append(walk.map_blocks(self._converting(statement, result), self._block))
        return tuple(result)

    def _converting(self, store: ir.Stmt, before: list[ir.Stmt]) -> ir.Stmt:
        """A copy to an array converts as it goes, which saves the loop before it."""
        copy = buffers.step_of(store, "copy")
        at = next((n for n in reversed(range(len(before))) if not isinstance(before[n], ir.Comment)), None)
        if not copy or at is None or not buffers.is_op(copy.args[1], "region") or not (pair := moved(before[at])):
            return store
        source, converted = pair
        array = buffers.holder(copy.args[1])
        if converted != copy.args[0] or self.uses[converted.id] != 2:
            return store
        if not dtypes.equal(dtypes.of(converted), dtypes.of(array)):
            return store
        before[at : at + 1] = comment_of(before[at])
        return walk.substitute(store, {converted.id: source})

    def _skip(self, move: ir.Stmt, source: ir.Name, target: ir.Name, before: list[ir.Stmt]) -> bool:
        """Has the only writer of `source` write to `target`, if it can. Says whether the move is then needless."""
        if self.uses[source.id] != 2 or self.writers[source.id] != 1 or not isinstance(source.type, ir.Tile):
            return False
        if source.id in self.loaded and self.writers[target.id] == 1:
            self.replaced[source.id] = target
            return True
        at = next((n for n in reversed(range(len(before))) if {source.id, target.id} & walk.names(before[n])), None)
        if at is None or source.id not in buffers.writes((before[at],)) or self.writers[target.id] == 1:
            return False
        writer = before[at]
        is_loop = isinstance(writer, buffers.Parallel) and not walk.ops(move, "cast")
        is_simple = isinstance(writer, ir.Assign) and isinstance(writer.target, ir.Name)
        if not (is_loop or is_simple or buffers.step_of(writer, "copy")) or walk.ops_with(writer, "atomic"):
            return False
        before[at] = walk.substitute(writer, {source.id: target})
        self.uses[target.id] += 2  # it is no longer made in one step
        return True
