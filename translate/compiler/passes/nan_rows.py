"""Marks the extremes that have to be NaN for a row of nothing else, as Triton's are.

TileLang's start from an infinity and give that, and so do some of cuTile's. A softmax keeps the target's own:
there the infinity is dropped by a running maximum, or meets the row's own NaN.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flag_shapes import is_through_pointer

_ELEMENTWISE = {"reduce_max": "max", "reduce_min": "min"}
_PASSED_ON_BY = ("cast", "reshape", "broadcast", "mul")
_KEEP_NAN = (*_PASSED_ON_BY, "add", "sub", "truediv", "exp", "exp2", "log", "log2", "sum")


def mark_nan_rows(program: ir.Program) -> ir.Program:
    if not any(is_through_pointer(access) for each in program.functions for access, _ in walk.accesses(each.body)):
        return program

    def marked(function: ir.Function) -> ir.Block:
        uses = _Uses(function.body)

        def mark(node: Any) -> Any:
            if not (_is_extreme_of_floats(node) and uses.shows(node)):
                return node
            return replace(node, options=(*node.options, ("nan_if_all", static.TRUE)))

        return walk.rewrite(function.body, mark)

    return walk.map_bodies(program, marked)


def _is_extreme_of_floats(node: ir.Node) -> bool:
    if not (isinstance(node, ir.Op) and node.name in _ELEMENTWISE):
        return False
    return dtypes.may_be(dtypes.of(node), *dtypes.FLOATS) and not node.option("propagate_nan")


class _Uses:
    def __init__(self, body: ir.Block) -> None:
        self._statements = tuple(map(walk.header, walk.statements(body)))
        self._users = defaultdict[ir.Node, list[tuple[ir.Node, int]]](list)  # each with its statement's number
        for number, statement in enumerate(self._statements):
            for node in walk.walk(statement):
                for operand in _operands(node):
                    self._users[operand].append((node, number))

    def shows(self, extreme: ir.Op) -> bool:
        if extreme not in self._users:  # it holds one that has been marked
            return True
        _, start = self._users[extreme][0]
        values: list[ir.Node] = [extreme]
        for value in values:
            for user, number in self._users[value]:
                if passed := _passed_on(user):
                    values += [passed] if passed not in values else []
                elif not _hides(user, extreme, self._statements[start:number]):
                    return True
        return False


def _passed_on(user: ir.Node) -> ir.Node | None:
    if isinstance(user, ir.Assign) and isinstance(user.target, ir.Name):
        return user.target
    return user if isinstance(user, ir.Op) and user.name in _PASSED_ON_BY else None


def _operands(node: ir.Node) -> list[ir.Expr]:
    children = (node.value,) if isinstance(node, ir.Assign) else walk.children(node)
    items = (item for child in children for item in (child if isinstance(child, tuple) else (child,)))
    return [item for item in items if isinstance(item, ir.Expr)]


def _hides(user: ir.Node, extreme: ir.Op, since: ir.Block) -> bool:
    """`since` are the statements from the extreme's up to the user's."""
    if not isinstance(user, ir.Op):
        return False
    if user.name == _ELEMENTWISE[extreme.name]:
        return not user.option("propagate_nan")
    nan = {_uncast(extreme.args[0])}
    for statement in since:
        is_nan = isinstance(statement, ir.Assign) and _is_nan(statement.value, nan)
        nan = {each for each in nan if not walk.names(each) & walk.assigned((statement,))}
        nan.update(walk.targets(statement) if is_nan else ())
    return _is_nan(user, nan)


def _is_nan(value: ir.Expr, nan: set[ir.Expr]) -> bool:
    keeps_nan = isinstance(value, ir.Op) and value.name in _KEEP_NAN
    return value in nan or (keeps_nan and any(_is_nan(each, nan) for each in _operands(value)))


def _uncast(value: ir.Expr) -> ir.Expr:
    return _uncast(value.args[0]) if isinstance(value, ir.Op) and value.name == "cast" else value
