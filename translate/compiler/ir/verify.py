"""Checks that a program is well formed. A failure here is a bug in a front end or a pass."""

from collections.abc import Iterator

from translate.compiler.ir import buffers, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import Stage
from translate.compiler.ir.printer import show
from translate.core.resources import rules


class InvalidIR(Exception):
    pass


def verify(program: ir.Program, stage: Stage | None = None) -> None:
    """Checks names, jumps and calls. With a stage, it also checks each op against its signature there."""
    defined: set[str] = set()
    for function in program.functions:
        bound = walk.names(tuple((parameter.name, parameter.parts) for parameter in function.parameters))
        checker = _Checker(stage, defined, bound)
        for statement, problem in checker.problems(function.body, in_loop=False):
            where = statement.location or function.location
            raise InvalidIR(f"{where}: {problem} in `{show(walk.header(statement))}`")
        defined.add(function.name)


class _Checker:
    def __init__(self, stage: Stage | None, functions: set[str], bound: set[str]) -> None:
        self.stage = stage
        self.functions = functions  # those defined so far
        self.bound = bound  # the names that may have a value by now

    def problems(self, block: ir.Block, in_loop: bool) -> Iterator[tuple[ir.Stmt, str]]:
        for statement in block:
            if isinstance(statement, ir.Break | ir.Continue) and not in_loop:
                yield statement, "a jump outside a loop"
            for node in walk.walk(walk.header(statement)):
                if problem := self._node_problem(node):
                    yield statement, problem
            for name in sorted(self._reads(statement) - self.bound):
                yield statement, f"`{name}` is read before it has a value"
            self.bound |= buffers.writes((walk.header(statement),))
            if isinstance(statement, ir.For):
                self.bound.add(statement.counter.id)
            for inner in walk.blocks(statement):
                yield from self.problems(inner, in_loop or not isinstance(statement, ir.If))

    def _reads(self, statement: ir.Stmt) -> set[str]:
        # Allocations are declarations, until the last passes put them after the constants that size them.
        if buffers.is_allocation(statement) and self.stage and not self.stage.is_final:
            return set()
        return walk.names(buffers.inputs(statement))

    def _node_problem(self, node: ir.Node) -> str:
        if isinstance(node, ir.Op):
            if node.name not in rules("ops"):
                return f"`{node.name}` is not in rules/ops.toml"
            if self.stage and (problem := self.stage.problem(node)):
                return problem
        if isinstance(node, ir.Load | ir.Store | ir.Atomic) and self.stage and self.stage.is_final:
            return f"an access is not allowed in {self.stage.title}"
        if isinstance(node, ir.FunctionRef) and node.name not in self.functions:
            return f"`{node.name}` is called before it is defined"
        if isinstance(node, ir.View) and not len(node.order) == len(node.offsets) == len(node.shape):
            return "a view's ranks differ"
        kind = node.type if isinstance(node, ir.Expr) else None
        if isinstance(kind, ir.Tile) and not all(map(static.is_static, (kind.dtype, *kind.shape))):
            return "a tile's type is not known at compile time"
        return ""
