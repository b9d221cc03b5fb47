"""Gives each side of a flag its own copy of the statements on a tile whose shape that flag decides.

After `if FLAG: p = [M, N] offsets, else: p = [N, M] offsets`, no axis of `p` has a stride or a layout of its own.
"""

from collections import Counter
from dataclasses import replace

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import is_strided
from translate.compiler.passes.sizes import respelled, sizes_in

_MOST_FLAGS = 3  # each may double a statement


def split_by_flags(program: ir.Program) -> ir.Program:
    def split(function: ir.Function) -> ir.Block:
        body = function.body
        if not any(map(is_through_pointer, (access for access, _ in walk.accesses(body)))):
            return body
        for number in range(_MOST_FLAGS):  # sizes that differed only by one flag may have made others seem to matter
            if not (flags := _shaping_flags(replace(function, body=body))):
                break
            body = _Splitter(body, flags[0], number).block(body)
        return body

    return walk.map_bodies(program, split)


def is_through_pointer(access: ir.Access) -> bool:
    return is_strided(access.array) or (isinstance(access, ir.Gather) and access.flat)


def _flag_of(condition: ir.Expr) -> tuple[ir.Expr, bool]:
    """What a compile-time condition tests, and the value under which it holds."""
    match static.resolve(condition):
        case ir.Op("not", (flag,)):
            return flag, False
        case flag:
            return flag, True


def _flags_in(sizes: set[ir.Expr]) -> set[ir.Expr]:
    return {_flag_of(choice.args[0])[0] for choice in walk.ops(tuple(sizes), "select")}


def _shaping_flags(function: ir.Function) -> list[ir.Expr]:
    """Those that most sizes depend on come first."""
    shaping = Counter(flag for size in sizes_in(function.body) for flag in _flags_in({size}))
    constants = {each.name.id for each in function.parameters} - walk.assigned(function.body)
    conditions = [each.condition for each in walk.find(function.body, ir.If)]
    conditions += [choice.args[0] for choice in walk.ops(function.body, "select") if build.shape_of(choice)]
    flags = dict.fromkeys(_flag_of(condition)[0] for condition in conditions if static.is_static(condition))
    usable = (flag for flag in flags if flag in shaping and walk.names(flag) <= constants)
    return sorted(usable, key=shaping.__getitem__, reverse=True)


class _Splitter:
    def __init__(self, body: ir.Block, flag: ir.Expr, number: int) -> None:
        self.flag = flag
        self.number = number
        self.variables = {name.id for name in walk.find(body, ir.Name) if flag in _flags_in(set(build.shape_of(name)))}

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            head = walk.header(statement)
            if self._tests_flag(statement) or walk.names(head) & self.variables or self._is_shaped(head):
                self._append(result, statement)
            else:
                result.append(walk.map_blocks(statement, self.block))
        return tuple(result)

    def _is_shaped(self, statement: ir.Stmt) -> bool:
        return self.flag in _flags_in(sizes_in(statement))

    def _tests_flag(self, statement: ir.Stmt) -> bool:
        is_switch = isinstance(statement, ir.If) and static.is_static(statement.condition)
        return isinstance(statement, ir.If) and is_switch and _flag_of(statement.condition)[0] == self.flag

    def _append(self, block: list[ir.Stmt], statement: ir.Stmt) -> None:
        """It joins an `if` on the flag that comes just before it."""
        then, otherwise = (self._under(statement, value) for value in (True, False))
        last = block[-1] if block else None
        if isinstance(last, ir.If) and last.condition == self.flag:
            block[-1] = replace(last, then=last.then + then, otherwise=last.otherwise + otherwise)
        else:
            block.append(ir.If(self.flag, then, otherwise, location=statement.location))

    def _under(self, statement: ir.Stmt, value: bool) -> ir.Block:
        """The statement where the flag has this value."""

        def taken(each: ir.Stmt) -> ir.Block:
            if isinstance(each, ir.If) and self._tests_flag(each):
                return each.then if _flag_of(each.condition)[1] == value else each.otherwise
            return (each,)

        def change(node: ir.Expr) -> ir.Expr | None:
            if isinstance(node, ir.Name) and node.id in self.variables:
                return replace(node, id=f"{node.id}#{'if' if value else 'else'}{self.number}")
            if not (isinstance(node, ir.Op) and node.name == "select" and static.is_static(node.args[0])):
                return None
            flag, holds = _flag_of(node.args[0])
            side = node.args[1 if holds == value else 2]
            return side if flag == self.flag and static.is_static(side) == static.is_static(node) else None

        return respelled(walk.map_statements((statement,), taken), change)
