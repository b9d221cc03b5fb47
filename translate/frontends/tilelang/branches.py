"""`if`: at compile time, for the whole block, or for each lane of a parallel loop."""

from collections.abc import Callable

import libcst as cst

from translate.frontends.tilelang import api, arithmetic, assignments, expressions
from translate.frontends.tilelang.frame import Frame
from translate.frontends.tilelang.values import Region, Tensor, Unusable, Value, as_number, is_number
from translate.frontends.toolkit import Unsupported
from translate.ir import build, dtypes, static, walk
from translate.ir import nodes as ir

Arm = Callable[[], None]


def branch(frame: Frame, node: cst.If, then: Arm, otherwise: Arm) -> None:
    w, location, test = frame.w, frame.w.location, expressions.condition(frame, node.test)
    if static.is_static(test) and (frame.on_host or isinstance(test, ir.Const)):
        return (then if frame.reading.decide(test) else otherwise)()
    if static.is_static(test):
        return _at_compile_time(frame, test, then, otherwise)
    if frame.is_python:
        raise Unsupported("a plain function cannot branch on a run-time value; make it a `T.macro`", "T104")
    if build.shape_of(test):
        return _by_lane(frame, node, test, then, otherwise)
    blocks, before = [], dict(frame.variables)
    with assignments.scoped(frame):
        for arm in (then, otherwise):
            changed, frame.variables = frame.variables, dict(before)
            with w.inner() as block:
                arm()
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


def _by_lane(frame: Frame, node: cst.If, test: ir.Expr, then: Arm, otherwise: Arm) -> None:
    w = frame.w
    a, b = _only_assignment(node.body), _only_assignment(getattr(node.orelse, "body", None))
    is_choice = a and b and isinstance(node.orelse, cst.Else) and a.targets[0].target.deep_equals(b.targets[0].target)
    if a and b and is_choice and isinstance(target := a.targets[0].target, cst.Subscript):
        region = frame.evaluate(target)
        if isinstance(region, Region) and region.is_element:
            dtype = dtypes.of(region.buffer.array) if isinstance(region.buffer, Tensor) else region.buffer.dtype
            x, y = (arithmetic.as_tile(as_number(expressions.operand(frame, each.value)), dtype) for each in (a, b))
            return api.write(w, region, arithmetic.choose(test, x, y))
    mask, before = w.bind("mask", test), dict(frame.variables)
    with assignments.scoped(frame):
        with w.only_where(mask):
            then()
        changed, frame.variables = frame.variables, dict(before)
        with w.only_where(arithmetic.negation(mask)):
            otherwise()
        frame.variables = changed | {name: v for name, v in frame.variables.items() if v is not before.get(name)}
    return None


def _at_compile_time(frame: Frame, test: ir.Expr, then: Arm, otherwise: Arm) -> None:
    """Names outlive such a branch. Those that its arms bind differently are merged."""
    w, location, before = frame.w, frame.w.location, frame.variables
    blocks, ends, meanings = list[list[ir.Stmt]](), list[dict[str, Value]](), list[dict[str, ir.Expr]]()
    for arm in (then, otherwise):
        frame.variables = dict(before)
        with w.inner() as block:
            arm()
        w.release(block if arm is then else [])  # so that both arms can bind one name
        blocks, ends, meanings = [*blocks, block], [*ends, frame.variables], [*meanings, dict(w.algebra.meanings)]
    own = [walk.assigned(tuple(block)) for block in blocks]
    w.keep(
        {each.id for value in ends[0].values() if isinstance(value, ir.Expr) for each in walk.find(value, ir.Name)}
        | own[0] & set(meanings[0])
    )
    for name in own[0] & own[1]:
        w.algebra.forget(name)
    frame.variables, w.location = ends[0] | ends[1], location
    for name in sorted(ends[0].keys() & ends[1].keys()):
        a, b = ends[0][name], ends[1][name]
        if a is b or isinstance(a, Unusable) or isinstance(b, Unusable):
            frame.variables[name] = b if isinstance(a, Unusable) else a
        elif not (is_number(a) and is_number(b)):
            frame.variables[name] = a if frame.reading.decide(test) else b
        elif static.is_static(as_number(a)) and static.is_static(as_number(b)):
            frame.variables[name] = arithmetic.choose(test, a, b)
        else:
            values = arithmetic.alike(*(_in_lanes(frame, each) for each in (a, b)))
            shared = isinstance(a, ir.Name) and a == b and a.id in own[0] & own[1]
            merged = ir.Name(a.id, values[0].type) if shared else w.variable(name.strip("<>"), values[0].type)
            for block, value in zip(blocks, values, strict=True):
                block += [ir.Assign(merged, value, location=location)] * (value != merged)
            known = [
                table.get(each.id) if isinstance(each, ir.Name) and each.id in bound else as_number(each)
                for each, table, bound in zip((a, b), meanings, own, strict=True)
            ]
            if known[0] and known[1] and not walk.names(tuple(known)) & own[0] & own[1] and w.is_steady(tuple(known)):
                w.algebra.meanings[merged.id] = ir.Op("select", (test, known[0], known[1]), merged.type)
            frame.variables[name] = merged
    w.emit(ir.If(test, *map(tuple, blocks)))


def _in_lanes(frame: Frame, value: Value) -> ir.Expr:
    return frame.w.in_lanes(as_number(value))
