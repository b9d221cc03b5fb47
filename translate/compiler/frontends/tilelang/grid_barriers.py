"""`T.sync_grid`. The end of a launch is such a barrier, so each stretch of the kernel becomes a kernel of its own."""

from dataclasses import replace

from translate.compiler.analysis.liveness import without_dead_stores
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, walk
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import refuse

_MARK = ir.Evaluate(build.op("barrier", (), ir.Static(), grid=True))


def sync_grid(w: Writer) -> None:
    if w.nest or w.mask or w.role or len(w.lanes) > w.thread_lanes:
        raise Unsupported("a barrier for the grid has to stand outside every loop and branch", "T109")
    w.emit(_MARK)


def stretches(function: ir.Function) -> tuple[list[ir.Function], set[str]]:
    """A later stretch computes again what it needs of the earlier ones. Also gives the arrays read for that."""
    marks = [each for each in walk.statements(function.body) if _is_mark(each)]
    ends = [position for position, each in enumerate(function.body) if _is_mark(each)]
    if not marks:
        return [function], set()
    if len(marks) > len(ends) or any(isinstance(each, ir.Return) for each in walk.statements(function.body)):
        raise refuse("T109", "not every block may reach this barrier for the grid", marks[0].location)
    written = written_by(function)
    found, read_again = [], set[str]()
    for number, (start, end) in enumerate(zip([0, *ends], [*ends, len(function.body)], strict=True)):
        earlier = walk.map_statements(function.body[:start], lambda each: () if _only_acts(each) else (each,))
        body = without_dead_stores((*earlier, *function.body[start:end]))
        if number:
            mark = next(position for position, each in enumerate(body) if _is_mark(each))
            read_again |= {root for access, _ in walk.accesses(body[:mark]) for root in walk.roots(access.array)}
            if read_again & written:
                raise refuse(
                    "T109",
                    "a value from memory that the kernel changes is kept across this barrier",
                    marks[number - 1].location,
                )
            body = (*body[:mark], *body[mark + 1 :])
        found.append(replace(function, name=f"{function.name}_part_{number + 1}", body=body))
    return found, read_again


def written_by(function: ir.Function) -> set[str]:
    changes = (access for access, node in walk.accesses(function.body) if not isinstance(node, ir.Load))
    return {root for access in changes for root in walk.roots(access.array)}


def _is_mark(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Evaluate) and statement.value == _MARK.value


def _only_acts(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Store | ir.Evaluate | ir.Comment)
