"""Compiles a loop twice, where only a test at run time can tell whether its boxes all start inside their arrays.

A box's start moves one way as the loop runs, so it is enough to test the first iteration and the last.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.flattening import parts_of

FLAG = ir.Number("bool")
_TEST = ir.Tile(dtypes.BOOL)
Use = tuple["StridedView", tuple[ir.Expr, ...]]  # a load's box, and the compile-time conditions that lead to it


@dataclass(frozen=True)
class StridedView(ir.View):
    is_sure: bool = False  # it needs no test to be a tile
    flag: ir.Expr = static.FALSE  # a constant that says whether it is one


@dataclass(frozen=True)
class AllInside(ir.Expr):
    """Whether every box from the first to the last starts inside its array."""

    first: StridedView
    last: StridedView
    type: ir.Type = field(default=_TEST, compare=False)


def version_loops(function: ir.Function) -> ir.Block:
    """Of the innermost loops. A load there that cannot be tested ahead stays a gather."""
    namer = Namer.of(function)

    def change(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For | ir.While) or _has_loop(loop.body) or not _is_at_run_time(loop):
            return [loop]
        uses = [use for use in _unsure_loads(loop.body, ()) if isinstance(loop, ir.For) and _can_test(use, loop)]
        if not uses or walk.find(loop, ir.Return):
            return [_settled(loop, set(), static.FALSE)]
        assert isinstance(loop, ir.For)
        return _versions(loop, uses, namer)

    return walk.map_statements(function.body, change)


def _is_at_run_time(loop: ir.Stmt) -> bool:
    return isinstance(loop, ir.While) or (isinstance(loop, ir.For) and not static.is_static(loop.counter))


def _has_loop(block: ir.Block) -> bool:
    return any(map(_is_at_run_time, walk.statements(block)))


def _unsure_loads(block: ir.Block, conditions: tuple[ir.Expr, ...]) -> Iterator[Use]:
    for statement in block:
        if isinstance(statement, ir.If) and static.is_static(statement.condition):
            yield from _unsure_loads(statement.then, (*conditions, statement.condition))
            yield from _unsure_loads(statement.otherwise, (*conditions, build.negate(statement.condition)))
        elif isinstance(statement, ir.Assign):
            yield from _in_expression(statement.value, conditions)


def _in_expression(value: Any, conditions: tuple[ir.Expr, ...]) -> Iterator[Use]:
    match value:
        case tuple():
            yield from (use for each in value for use in _in_expression(each, conditions))
        case ir.Load(StridedView(is_sure=False) as view):
            yield view, conditions
        case ir.Op("select", (test, then, otherwise)) if static.is_static(test):
            yield from _in_expression(then, (*conditions, test))
            yield from _in_expression(otherwise, (*conditions, build.negate(test)))
        case ir.Op(name, args) if name not in walk.LAZY_OPS:
            yield from _in_expression(args, conditions)
        case ir.Call(_, args):
            yield from _in_expression(args, conditions)


def _can_test(use: Use, loop: ir.For) -> bool:
    view, conditions = use
    memory, offset, shape, strides = parts_of(view.array)
    bounds = tuple(bound for at, bound in enumerate(shape) if at not in view.whole)
    changed = walk.assigned(loop.body)
    range_ = (loop.start, loop.stop, loop.step)
    if walk.names((memory, offset, bounds, strides, view.shape, conditions)) & (changed | {loop.counter.id}):
        return False
    if walk.accesses(range_) or walk.has_effects(range_) or walk.names(view.offsets) & changed:
        return False
    return all(_moves_one_way(start, loop.counter) for start in view.offsets)


def _moves_one_way(start: ir.Expr, counter: ir.Name) -> bool:
    count = walk.mentions(start)[counter.id]
    match start:
        case ir.Op("add" | "sub" | "mul" | "neg" | "cast", args) if count == 1:
            return all(_moves_one_way(arg, counter) for arg in args)
        case ir.Op("floordiv", (dividend, divisor)) if count == 1:
            return counter.id not in walk.names(divisor) and _moves_one_way(dividend, counter)
    return not count or start == counter


def _versions(loop: ir.For, uses: list[Use], namer: Namer) -> list[ir.Stmt]:
    last = ir.Name(namer.fresh(f"last_{loop.counter.id}"), loop.counter.type)
    inside = ir.Name(namer.fresh("is_inside"), _TEST)
    version = ir.Name(namer.fresh("as_tiles"), ir.Number("int"))
    result: list[ir.Stmt] = [
        ir.Assign(last, build.op("last_of", (loop.start, loop.stop, loop.step), last.type)),
        ir.Assign(inside, uses[0][0].flag),
    ]
    for view, conditions in dict.fromkeys(uses):
        span = AllInside(_at(view, loop.counter, loop.start), _at(view, loop.counter, last))
        test: ir.Stmt = ir.Assign(inside, ir.Op("logical_and", (inside, span), _TEST))
        for condition in reversed(conditions):
            test = ir.If(condition, (test,))
        result.append(test)
    chosen = ir.If(ir.Op("eq", (inside, version), _TEST), (_settled(loop, {view for view, _ in uses}, version),))
    comment = "# the loop is compiled for each answer"
    return [*result, ir.For(version, static.ZERO, static.const(2), static.ONE, (chosen,), comment=comment)]


def _at(view: StridedView, counter: ir.Name, value: ir.Expr) -> StridedView:
    return replace(view, offsets=walk.substitute(view.offsets, {counter.id: build.as_tile(value)}))


def _settled(loop: ir.Stmt, tested: set[StridedView], version: ir.Expr) -> ir.Stmt:
    def rule(node: Any) -> Any:
        match node:
            case ir.Load(StridedView(is_sure=False) as view):
                return replace(
                    node, access=replace(view, is_sure=True, flag=version if view in tested else static.FALSE)
                )
        return node

    return walk.rewrite(loop, rule)
