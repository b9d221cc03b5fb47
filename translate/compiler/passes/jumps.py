"""Removes `break`, `continue`, and `return` inside loops, for targets that have none of them."""

from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.statements import comment_of, with_blocks

_FLAG = ir.Tile(dtypes.BOOL)


def remove_jumps(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _Remover(function).block(function.body))


def _jumps(block: ir.Block, *kinds: type) -> bool:
    """Whether the block has such a jump of its own, and not merely of a loop inside it."""
    for statement in block:
        if isinstance(statement, kinds):
            return True
        if isinstance(statement, ir.If) and _jumps(statement.then + statement.otherwise, *kinds):
            return True
    return False


def _nest(block: ir.Block, *kinds: type, only_static: bool = False) -> ir.Block:
    """Moves what follows a conditional jump into the branches that do not take it, so that every jump comes last."""
    for position, statement in enumerate(block):
        if isinstance(statement, kinds):
            return block[: position + 1]
        if isinstance(statement, ir.If) and _jumps((statement,), *kinds):
            rest = block[position + 1 :]
            moves = not only_static or static.is_static(statement.condition)
            moved, staying = (rest, ()) if moves else ((), rest)
            branches = [branch if walk.always_jumps(branch) else branch + moved for branch in walk.blocks(statement)]
            nested = with_blocks(statement, [_nest(branch, *kinds, only_static=only_static) for branch in branches])
            return (*block[:position], nested, *_nest(staying, *kinds, only_static=only_static))
    return block


def _replace_jumps(block: ir.Block, by: dict[type, ir.Block]) -> ir.Block:
    result: list[ir.Stmt] = []
    for statement in block:
        if type(statement) in by:
            result += comment_of(statement) + by[type(statement)]
        elif isinstance(statement, ir.If):
            result.append(walk.map_blocks(statement, lambda branch: _replace_jumps(branch, by)))
        else:  # the jumps in an inner loop are that loop's
            result.append(statement)
    return tuple(result)


class _Remover:
    def __init__(self, function: ir.Function) -> None:
        self.namer = Namer.of(function)

    def block(self, block: ir.Block) -> ir.Block:
        # The compiler goes on reading after a `return` under a compile-time `if`, so nothing may follow one.
        return _nest(walk.map_statements(block, self._loop), ir.Return, only_static=True)

    def _loop(self, loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For | ir.While) or (isinstance(loop, ir.For) and static.is_static(loop.counter)):
            return [loop]
        breaks = _jumps(loop.body, ir.Break)
        returns = _jumps(loop.body, ir.Return)
        running = ir.Name(self.namer.fresh("running", "looping", "going") if breaks or returns else "", _FLAG)
        returned = ir.Name(self.namer.fresh("returned", "finished") if returns else "", _FLAG)
        stop = (ir.Assign(running, static.FALSE),)
        replacements: dict[type, ir.Block] = {
            ir.Continue: (),
            ir.Break: stop,
            ir.Return: (ir.Assign(returned, static.TRUE), *stop),
        }
        body = _replace_jumps(_nest(loop.body, *replacements), replacements)
        if not breaks and not returns:
            return [replace(loop, body=body)]
        before: list[ir.Stmt] = [ir.Assign(running, static.TRUE)]
        after: list[ir.Stmt] = []
        if returns:
            before.append(ir.Assign(returned, static.FALSE))
            after.append(ir.If(returned, (ir.Return(),)))
        if isinstance(loop, ir.For):
            test, body = self._count(loop, body, before)
        else:
            test = loop.condition
        if static.literal(test):
            test = running
        elif walk.has_effects(test) or walk.ops_with(test, "read"):  # it must not run once the loop is left
            test = ir.Op("select", (running, test, static.FALSE), _FLAG)
        else:
            test = build.elementwise("logical_and", running, test)
        return [*before, ir.While(test, body, location=loop.location, comment=loop.comment), *after]

    def _count(self, loop: ir.For, body: ir.Block, before: list[ir.Stmt]) -> tuple[ir.Expr, ir.Block]:
        """The test and the body of a `while` that counts as the `for` did."""
        changed = walk.assigned(loop.body)

        def fixed(value: ir.Expr, word: str) -> ir.Expr:
            if static.is_static(value) or (isinstance(value, ir.Name) and value.id not in changed):
                return value
            name = ir.Name(self.namer.fresh(f"{loop.counter.id}_{word}"), value.type)
            before.append(ir.Assign(name, value))
            return name

        stop = fixed(loop.stop, "stop")
        step = fixed(loop.step, "step")
        counter = loop.counter
        if counter.id in changed:
            counter = replace(counter, id=self.namer.fresh(f"next_{counter.id}"))
            body = (ir.Assign(loop.counter, counter), *body)
        is_narrow = dtypes.always(dtypes.of(counter), "int32")
        before.append(ir.Assign(counter, loop.start if is_narrow else build.cast(loop.start, dtypes.of(counter))))
        advance = ir.Assign(counter, ir.Op("add", (counter, step), counter.type), augmented=True)
        return build.elementwise("lt", counter, stop), (*body, advance)
