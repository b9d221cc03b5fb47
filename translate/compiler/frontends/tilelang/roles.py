"""Roles that an `if` on the thread's index chooses, each with its own loops.

Loops that share a barrier are joined, so that the roles alternate in one body. Each role keeps its own order, and
`mbarriers` then proves that no wait blocks in the order that results.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.tilelang import arithmetic, assignments, expressions, loops, threads
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.loops import Statements
from translate.compiler.frontends.tilelang.values import Barrier, Role, Value
from translate.compiler.ir import build
from translate.compiler.ir import nodes as ir

Block = Callable[[Frame, Statements], None]


@dataclass(eq=False)
class _Branch:
    role: Role
    mask: ir.Expr
    variables: dict[str, Value]


_Pending = dict[_Branch, list[cst.BaseStatement | cst.BaseSmallStatement]]


def _sides(node: cst.If) -> Iterator[tuple[cst.BaseExpression | None, Statements]]:
    yield node.test, node.body.body
    if isinstance(node.orelse, cst.If):
        yield from _sides(node.orelse)
    elif node.orelse:
        yield None, node.orelse.body.body


def _barriers_in(frame: Frame, statement: cst.CSTNode) -> set[str]:
    """Those of a loop."""
    names = (each.value for each in descendants(statement) if isinstance(each, cst.Name))
    is_loop = isinstance(statement, cst.For | cst.While)
    return {name for name in names if isinstance(frame.variables.get(name), Barrier)} if is_loop else set()


def have_own_loops(frame: Frame, node: cst.If) -> bool:
    if not frame.w.thread_lanes or frame.w.mask:
        return False
    used = [{name for each in body for name in _barriers_in(frame, each)} for _, body in _sides(node)]
    return sum(map(len, used)) > len(set().union(*used))


def interleave(frame: Frame, node: cst.If, block: Block) -> None:
    w, before = frame.w, dict(frame.variables)
    pending: _Pending = {}
    others: Role | None = threads.whole_block(w)
    untaken: list[ir.Expr] = []
    for test, body in _sides(node):
        role, holds = others, []
        if test:
            holds = [expressions.condition(frame, test)]
            with threads.as_role(w, others):
                role, others = threads.roles(w, holds[0])
        if role is None or (mask := build.all_of([*untaken, *holds])) is None:
            raise Unsupported("roles that wait for each other have to be ranges of `threadIdx.x`", "T109")
        untaken += map(arithmetic.negation, holds)
        pending[_Branch(role, w.bind("mask", mask), dict(before))] = list(body)
    with assignments.scoped(frame):
        _in_turn(frame, dict(pending), block)
        for branch in pending:
            frame.variables |= {
                name: value for name, value in branch.variables.items() if value is not before.get(name)
            }


@contextmanager
def _as(frame: Frame, branch: _Branch) -> Iterator[None]:
    outer, frame.variables = frame.variables, branch.variables
    try:
        with frame.w.only_where(branch.mask), threads.as_role(frame.w, branch.role):
            yield
    finally:
        branch.variables, frame.variables = frame.variables, outer


def _in_turn(frame: Frame, pending: _Pending, block: Block) -> None:
    """Each role goes as far as it can, in the order written. A loop waits for those that it is joined with."""

    def run(branch: _Branch, count: int) -> None:
        with _as(frame, branch):
            block(frame, pending[branch][:count])
        del pending[branch][:count]

    for branch, statements in pending.items():
        while statements:
            start = next((n for n, each in enumerate(statements) if _barriers_in(frame, each)), len(statements))
            run(branch, start)
            partners = _partners(frame, branch, pending) if statements else {}
            if len(partners) < 2:
                run(branch, 1)
                continue
            for partner, position in partners.items():
                run(partner, position)
            _joined(frame, {partner: pending[partner].pop(0) for partner in partners}, block)


def _partners(frame: Frame, first: _Branch, pending: _Pending) -> dict[_Branch, int]:
    """Where each role has a loop that shares barriers with this one's next, or with such a loop."""
    found, shared = {first: 0}, _barriers_in(frame, pending[first][0])
    for _ in pending:
        for branch in (each for each in pending if each not in found):
            used = [_barriers_in(frame, each) for each in pending[branch]]
            if (position := next((n for n, names in enumerate(used) if names & shared), None)) is not None:
                found[branch] = position
                shared |= used[position]
    return {branch: found[branch] for branch in pending if branch in found}


def _joined(frame: Frame, nodes: dict[_Branch, cst.CSTNode], block: Block) -> None:
    w, counted = frame.w, {}
    for branch, node in nodes.items():
        w.location = frame.source.location(node)
        with _as(frame, branch):
            counted[branch] = loops.counted(frame, node)
    first = next(iter(counted.values()))
    if first is None or any(each is None or not w.algebra.equal(each.count, first.count) for each in counted.values()):
        raise Unsupported("roles that wait for each other need loops that count from 0 to the same number", "T109")
    turns = {branch: each for branch, each in counted.items() if each}
    before = {branch: dict(branch.variables) for branch in turns}
    with loops.counting(frame, next(iter(nodes.values())), first) as counter:
        for branch, each in turns.items():
            with _as(frame, branch):
                each.enter(counter)
        _in_turn(frame, {branch: list(each.body) for branch, each in turns.items()}, block)
        for branch, each in turns.items():
            with _as(frame, branch):
                each.leave()
                assignments.end_scope(frame, before[branch])
