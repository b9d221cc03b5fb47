"""Checks that a program is well formed. A failure here is a bug in a front end or a pass."""

from collections.abc import Iterator

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.printer import show
from translate.core.resources import rules


class InvalidIR(Exception):
    pass


def verify(program: ir.Program) -> None:
    known: set[str] = set()
    for function in program.functions:
        bound = walk.names(tuple((parameter.name, parameter.parts) for parameter in function.parameters))
        for statement, problem in _problems(function.body, bound, known, in_loop=False):
            raise InvalidIR(f"{statement.location or function.location}: {problem} in `{show(walk.header(statement))}`")
        known.add(function.name)


def _problems(block: ir.Block, bound: set[str], known: set[str], in_loop: bool) -> Iterator[tuple[ir.Stmt, str]]:
    """Adds to `bound` every name that may have a value after the block."""
    for statement in block:
        for name in sorted(walk.reads(statement) - bound):
            yield statement, f"`{name}` is read before it has a value"
        if isinstance(statement, ir.Break | ir.Continue) and not in_loop:
            yield statement, "a jump outside a loop"
        for node in walk.walk(walk.header(statement)):
            if problem := _node_problem(node, known):
                yield statement, problem
        bound |= {name.id for name in walk.targets(statement)}
        for inner in walk.blocks(statement):
            yield from _problems(inner, bound, known, in_loop or not isinstance(statement, ir.If))


def _node_problem(node: ir.Node, known: set[str]) -> str:
    if isinstance(node, ir.Op) and node.name not in rules("ops"):
        return f"`{node.name}` is not in rules/ops.toml"
    if isinstance(node, ir.FunctionRef) and node.name not in known:
        return f"`{node.name}` is called before it is defined"
    if isinstance(node, ir.View) and not len(node.order) == len(node.offsets) == len(node.shape):
        return "a view's ranks differ"
    kind = node.type if isinstance(node, ir.Expr) else None
    if isinstance(kind, ir.Tile) and not all(map(static.is_static, (kind.dtype, *kind.shape))):
        return "a tile's type is not known at compile time"
    return ""
