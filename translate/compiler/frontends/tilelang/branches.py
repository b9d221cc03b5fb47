"""`if`: at compile time, for the whole block, or for each lane of a parallel loop."""

from collections.abc import Callable
from dataclasses import dataclass

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, assignments, expressions, threads
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import (
    Either,
    Level,
    Region,
    Tensor,
    Unusable,
    Value,
    as_number,
    is_number,
)
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

Body = Callable[[], None]


def branch(frame: Frame, node: cst.If, then: Body, otherwise: Body) -> None:
    w, location, test = frame.w, frame.w.location, expressions.condition(frame, node.test)
    if static.is_static(test) and (frame.on_host or isinstance(test, ir.Const)):
        return then() if frame.reading.decide(test) else otherwise()
    if static.is_static(test):
        return _at_compile_time(frame, test, then, otherwise)
    if frame.is_python:
        raise Unsupported("a plain function cannot branch on a run-time value; make it a `T.macro`", "T104")
    if build.shape_of(test):
        return _by_lane(frame, node, test, then, otherwise)
    blocks, before = [], dict(frame.variables)
    with assignments.scoped(frame):
        for read, holds in ((then, test), (otherwise, build.negate(test))):
            changed, frame.variables = frame.variables, dict(before)
            with w.inner() as block, w.given(holds):
                read()
            w.release(block)
            blocks.append(tuple(block))
        frame.variables = changed | {name: v for name, v in frame.variables.items() if v is not before.get(name)}
    w.location = location
    return w.emit(ir.If(test, *blocks))


def _only_assignment(body: cst.CSTNode | None) -> cst.Assign | None:
    match body:
        case cst.IndentedBlock(body=[cst.SimpleStatementLine(body=[cst.Assign(targets=[_]) as found])]):
            return found
    return None


def _by_lane(frame: Frame, node: cst.If, test: ir.Expr, then: Body, otherwise: Body) -> None:
    w = frame.w
    a, b = _only_assignment(node.body), _only_assignment(getattr(node.orelse, "body", None))
    is_choice = a and b and isinstance(node.orelse, cst.Else) and a.targets[0].target.deep_equals(b.targets[0].target)
    if a and b and is_choice and isinstance(target := a.targets[0].target, cst.Subscript):
        region = frame.evaluate(target)
        if isinstance(region, Region) and region.is_element:
            dtype = dtypes.of(region.buffer.array) if isinstance(region.buffer, Tensor) else region.buffer.dtype
            x, y = (
                arithmetic.as_tile(as_number(expressions.operand_if(frame, each.value, holds)), dtype)
                for each, holds in ((a, test), (b, build.negate(test)))
            )
            return api.write(w, region, arithmetic.choose(test, x, y))
    mask, before = w.bind("mask", test), dict(frame.variables)
    roles, barriers = threads.roles(w, test), w.barriers
    with assignments.scoped(frame):
        with w.only_where(mask), threads.as_role(w, roles[0]), w.given(test):
            then()
        waits, barriers = w.barriers > barriers, w.barriers
        changed, frame.variables = frame.variables, dict(before)
        with w.only_where(arithmetic.negation(mask)), threads.as_role(w, roles[1]), w.given(build.negate(test)):
            otherwise()
        if waits and w.barriers > barriers:
            raise Unsupported("the two sides of this branch may wait for each other", "T109")
        frame.variables = changed | {name: v for name, v in frame.variables.items() if v is not before.get(name)}
    return None


@dataclass
class _Branch:
    """One branch of a compile-time `if`, and what was known at its end."""

    block: list[ir.Stmt]
    variables: dict[str, Value]
    meanings: dict[str, ir.Expr]
    assigned: set[str]

    def meaning(self, value: Value) -> ir.Expr | None:
        if isinstance(value, ir.Name) and value.id in self.assigned:
            return self.meanings.get(value.id)
        return as_number(value)


def _read_branch(frame: Frame, test: ir.Expr, read: Body, before: dict[str, Value]) -> _Branch:
    frame.variables = dict(before)
    with frame.w.inner(level=Level(None, test, frame.w.location)) as block, frame.w.given(test):
        read()
    return _Branch(block, frame.variables, dict(frame.w.algebra.meanings), walk.assigned(tuple(block)))


def _at_compile_time(frame: Frame, test: ir.Expr, then: Body, otherwise: Body) -> None:
    """Names outlive such an `if`. Those that its branches bind differently are merged."""
    w, location, before = frame.w, frame.w.location, frame.variables
    first = _read_branch(frame, test, then, before)
    w.release(first.block)  # so that both branches can bind one name
    second = _read_branch(frame, build.negate(test), otherwise, before)
    items = (item for value in first.variables.values() for item in (value if isinstance(value, tuple) else (value,)))
    values = [item for item in items if isinstance(item, ir.Expr)]
    w.keep({name.id for value in values for name in walk.find(value, ir.Name)})
    w.keep(first.assigned & set(first.meanings))
    for name in first.assigned & second.assigned:
        w.algebra.forget(name)
    frame.variables = first.variables | second.variables
    w.location = location
    for name in sorted(first.variables.keys() & second.variables.keys()):
        frame.variables[name] = _merged(frame, test, name, first.variables[name], second.variables[name], first, second)
    w.emit(ir.If(test, tuple(first.block), tuple(second.block)))


def _merged(frame: Frame, test: ir.Expr, name: str, a: Value, b: Value, first: _Branch, second: _Branch) -> Value:
    if a is b or isinstance(a, Unusable) or isinstance(b, Unusable):
        return b if isinstance(a, Unusable) else a
    if _are_elements(a, b):  # that a macro returns
        a, b = (api.operand(frame.w, each) for each in (a, b))
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b) and all(map(_are_alike, a, b)):
        return tuple(_merged(frame, test, name, x, y, first, second) for x, y in zip(a, b, strict=True))
    if not (is_number(a) and is_number(b)):
        return Either(test, a, b)
    if static.is_static(as_number(a)) and static.is_static(as_number(b)):
        return arithmetic.choose(test, a, b)
    return _merged_variable(frame, test, name, a, b, first, second)


def _are_elements(a: Value, b: Value) -> bool:
    """Of one tensor, or else the second is what an inner branch has read of it."""
    tensors = [each.buffer for each in (a, b) if isinstance(each, Region) and each.is_element]
    if not tensors or not isinstance(tensors[0], Tensor):
        return False
    dtype = dtypes.of(tensors[0].array)
    are_read = (isinstance(each, ir.Name) and dtypes.equal(dtypes.of(each), dtype) for each in (a, b))
    return tensors.count(tensors[0]) + sum(are_read) == 2


def _are_alike(a: Value, b: Value) -> bool:
    are_tiles = all(isinstance(each, ir.Expr) and isinstance(each.type, ir.Tile) for each in (a, b))
    return are_tiles and dtypes.equal(dtypes.of(a), dtypes.of(b))


def _merged_variable(
    frame: Frame, test: ir.Expr, name: str, a: Value, b: Value, first: _Branch, second: _Branch
) -> ir.Name:
    """One variable, to which each branch assigns its value of `name` as its last statement."""
    w = frame.w
    in_both = first.assigned & second.assigned
    values = arithmetic.alike(_in_lanes(frame, a), _in_lanes(frame, b))
    if isinstance(a, ir.Name) and a == b and a.id in in_both:
        merged = ir.Name(a.id, values[0].type)
    else:
        merged = w.variable(name.strip("<>"), values[0].type)  # a helper's result is called `<result>`
    for each, value in zip((first, second), values, strict=True):
        if value != merged:
            each.block.append(ir.Assign(merged, value, location=w.location))
    x, y = first.meaning(a), second.meaning(b)
    if x and y and not walk.names((x, y)) & in_both and w.is_steady((x, y)):
        w.algebra.meanings[merged.id] = ir.Op("select", (test, x, y), merged.type)
    return merged


def _in_lanes(frame: Frame, value: Value) -> ir.Expr:
    return frame.w.in_lanes(as_number(value))
