"""Gives variables to some expressions. Each is set once, ahead of the loops that leave its value as it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.statements import insert_above_comments, with_blocks

Names = Callable[[ir.Op], Sequence[str]]  # candidates for an op's variable; none for an op that stays where it is
Key = tuple[ir.Op, tuple[ir.Expr, ...]]  # an op, and the compile-time conditions under which its variable is set


@dataclass
class _Level:
    """A block that is being written, at the statement that the walk is in."""

    statements: list[ir.Stmt] = field(default_factory=list)
    available: dict[Key, ir.Name] = field(default_factory=dict)
    current: ir.Stmt = field(default_factory=ir.Return)
    condition: ir.Expr | None = None  # if that is a compile-time branch, the one that leads into it


def hoisted(function: ir.Function, names: Names, leaves_branches: bool = False) -> ir.Block:
    """With `leaves_branches`, a variable may be set under a copy of the compile-time conditions of its use."""
    return _Hoister(function, names, leaves_branches).block(function.body, [])


def _is_lazy(node: ir.Node) -> bool:
    """Whether an operand may read variables that have no value, since it is not compiled."""
    if not (isinstance(node, ir.Op) and node.name in walk.LAZY_OPS):
        return False
    return node.name == "select" or static.is_static(node.args[0])


class _Hoister:
    def __init__(self, function: ir.Function, names: Names, leaves_branches: bool) -> None:
        self.namer = Namer.of(function)
        self.names = names
        self.leaves_branches = leaves_branches
        self.variables: dict[ir.Op, ir.Name] = {}  # one for each op, wherever it is set

    def block(self, block: ir.Block, outer: list[_Level]) -> ir.Block:
        level = _Level()
        levels = [*outer, level]
        for statement in block:
            level.current = statement
            header = walk.header(statement)
            header = header if isinstance(statement, ir.While) else self._named(header, levels)
            if isinstance(statement, ir.For | ir.While):
                self._forget(walk.assigned((statement,)), levels)
            bodies = []
            for number, body in enumerate(walk.blocks(statement)):
                if isinstance(statement, ir.If) and static.is_static(statement.condition):
                    level.condition = build.negate(statement.condition) if number else statement.condition
                bodies.append(self.block(body, levels))
            level.condition = None
            level.statements.append(with_blocks(header, bodies))
            self._forget(walk.assigned((header,)), levels)
        return tuple(level.statements)

    def _forget(self, changed: set[str], levels: list[_Level]) -> None:
        for level in levels:
            level.available = {key: name for key, name in level.available.items() if not walk.names(key) & changed}

    def _named(self, node: Any, levels: list[_Level]) -> Any:
        if isinstance(node, tuple):
            return tuple(self._named(each, levels) for each in node)
        if not isinstance(node, ir.Node) or _is_lazy(node):
            return node
        node = walk.map_children(node, lambda child: self._named(child, levels))
        if not (isinstance(node, ir.Op) and self.names(node)) or walk.accesses(node) or walk.has_effects(node):
            return node
        return self._variable(node, levels)

    def _variable(self, op: ir.Op, levels: list[_Level]) -> ir.Name:
        for depth, level in enumerate(levels):
            around = tuple(each.condition for each in levels[depth:-1] if each.condition)
            if name := level.available.get((op, ())) or level.available.get((op, around)):
                return name
        if op not in self.variables:
            self.variables[op] = ir.Name(self.namer.fresh(*self.names(op)), op.type)
        level, conditions = self._place(op, levels)
        statement: ir.Stmt = ir.Assign(self.variables[op], op, location=levels[-1].current.location)
        for condition in reversed(conditions):
            statement = ir.If(condition, (statement,))
        insert_above_comments(level.statements, [statement])
        level.available[op, conditions] = self.variables[op]
        return self.variables[op]

    def _place(self, op: ir.Op, levels: list[_Level]) -> tuple[_Level, tuple[ir.Expr, ...]]:
        """Ahead of the outermost loop that it can leave, with the conditions that it leaves on the way."""
        best: tuple[_Level, tuple[ir.Expr, ...]] = levels[-1], ()
        conditions: tuple[ir.Expr, ...] = ()
        for level in reversed(levels[:-1]):
            if level.condition and self.leaves_branches:
                conditions = (level.condition, *conditions)
            elif isinstance(level.current, ir.If):
                break
            if walk.names((op, conditions)) & walk.assigned((level.current,)):
                break
            if not isinstance(level.current, ir.If):
                best = level, conditions
        return best
