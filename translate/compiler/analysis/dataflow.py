"""The forward walk, which carries facts about variables through branches and loops. `Facts` says what they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, Protocol, Self, TypeVar

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk

Loop = ir.For | ir.While


class Facts(Protocol):
    """What holds at one point of a function. Each method gives new facts, and leaves these as they are."""

    def after_assignment(self, values: Mapping[str, ir.Expr | None]) -> Self:
        """The variables take their values all at once. None stands for a part of a tuple that is not spelled out."""

    def in_branch(self, branch: ir.If, holds: bool) -> Self:
        """At the start of the block that runs if the condition has this value."""

    def after_branch(self, branch: ir.If, then: Self | None, otherwise: Self | None) -> Self:
        """From the facts before it, and at the end of each block. None stands for a block that always jumps."""

    def at_loop_head(self, loop: Loop) -> Self:
        """A guess at what holds between iterations, and so after the loop. It has to hold before the first."""

    def in_loop(self, loop: Loop, before: Self) -> Self:
        """At the start of the body, from the facts at the head and those before the loop."""

    def kept_by(self, ends: Sequence[Self]) -> Self:
        """The part of a guess that holds at every end of an iteration. It is the same object if all of it does."""


F = TypeVar("F", bound=Facts)


def facts_at_statements(block: ir.Block, entry: F) -> list[F]:
    """What holds where each statement's own expressions are evaluated, in the order of `walk.statements`."""
    walker: _Walker[F] = _Walker()
    walker.block(block, entry)
    return walker.found


def rewrite_with_facts(block: ir.Block, entry: F, rewrite: Callable[[ir.Stmt, F], ir.Stmt]) -> ir.Block:
    """Gives `rewrite` each statement once, without the blocks inside it, and what holds where it runs."""
    remaining = iter(facts_at_statements(block, entry))

    def rewritten(statements: ir.Block) -> ir.Block:
        return tuple(map(with_its_blocks, statements))

    def with_its_blocks(statement: ir.Stmt) -> ir.Stmt:
        header = rewrite(walk.header(statement), next(remaining))
        blocks = map(rewritten, walk.blocks(statement))
        return walk.map_blocks(header, lambda _: next(blocks))

    return rewritten(block)


class _Walker(Generic[F]):
    def __init__(self) -> None:
        self.found: list[F] = []
        self._jumps: list[F] = []  # at each break and continue of the innermost loop

    def block(self, block: ir.Block, facts: F) -> F:
        """Returns what holds at the end."""
        for statement in block:
            if isinstance(statement, Loop):
                facts = self._loop(statement, facts)
                continue
            self.found.append(facts)
            if isinstance(statement, ir.Assign):
                facts = facts.after_assignment(dict(bindings(statement.target, statement.value)))
            elif isinstance(statement, ir.If):
                facts = self._branch(statement, facts)
            elif isinstance(statement, ir.Break | ir.Continue):
                self._jumps.append(facts)
        return facts

    def _branch(self, branch: ir.If, before: F) -> F:
        ends: list[F | None] = []
        for holds, block in ((True, branch.then), (False, branch.otherwise)):
            end = self.block(block, before.in_branch(branch, holds))
            ends.append(None if walk.always_jumps(block) else end)
        return before.after_branch(branch, *ends)

    def _loop(self, loop: Loop, before: F) -> F:
        """Walks the body under a guess, and again under a weaker one until the body keeps it."""
        outer_jumps = self._jumps
        first = len(self.found)
        head = before.at_loop_head(loop)
        while True:
            self._jumps = []
            self.found.append(before if isinstance(loop, ir.For) else head)  # a range is evaluated only once
            end = self.block(loop.body, head.in_loop(loop, before))
            kept = head.kept_by([end, *self._jumps])
            if kept is head:
                self._jumps = outer_jumps
                return head
            head = kept
            del self.found[first:]


def bindings(target: ir.Expr, value: ir.Expr) -> Iterator[tuple[str, ir.Expr | None]]:
    """Each variable that an assignment binds, with its value where that is spelled out."""
    match target, value:
        case ir.Name(name), _:
            yield name, value
        case ir.Op("tuple", targets), ir.Op("tuple", values):
            for pair in zip(targets, values, strict=True):
                yield from bindings(*pair)
        case _:
            yield from ((name.id, None) for name in walk.find(target, ir.Name))
