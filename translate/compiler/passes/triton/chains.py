"""Lets two warpgroups share a product of 64 rows that feeds another.

Triton splits such a product among warps by rows alone, so with more warps than rows allow, each group computes all of
it. A source that asks for many threads means them to split it by columns. Triton does so if it cannot see the chain.
"""

from dataclasses import replace

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Choice, Context

_GROUP_ROWS = 64
_GROUP_THREADS = 128
HIDE_CHAINS = Choice("hide_chains", (True, False), default=True)


def hide_chains(program: ir.Program, context: Context) -> ir.Program:
    def hide(kernel: ir.Function) -> ir.Function:
        if not _has_groups(kernel):
            return kernel
        body = walk.map_statements(kernel.body, _loop)
        if body == kernel.body or not context.choose(HIDE_CHAINS, kernel.name):
            return kernel
        return replace(kernel, body=body)

    return walk.map_kernels(program, hide) if context.card.is_nvidia else program


def _has_groups(function: ir.Function) -> bool:
    threads = dict(function.launch.hints).get("threads") if function.launch else None
    if threads is None:
        return False
    count = static.literal(threads)
    return not count or count > _GROUP_THREADS  # a count that the host chooses may be large


def _loop(loop: ir.Stmt) -> list[ir.Stmt]:
    if not isinstance(loop, ir.For):
        return [loop]
    body = list(loop.body)
    feeding: set[str] = set()  # the variables that a later product of this iteration reads
    for at, statement in reversed(list(enumerate(body))):
        if not isinstance(statement, ir.Assign):
            continue
        value = statement.value
        feeds = bool(walk.names(statement.target) & feeding)
        if feeds or walk.ops(value, "dot"):
            feeding = feeding - walk.names(statement.target) | walk.names(value)
        is_product = isinstance(value, ir.Op) and value.name == "dot" and len(build.shape_of(value)) == 2
        if feeds and is_product and static.literal(build.shape_of(value)[0]) in (None, _GROUP_ROWS):
            body[at] = replace(statement, value=build.op("unchained", (value,), value.type))
    return [replace(loop, body=tuple(body))]
