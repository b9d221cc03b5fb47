"""Loops. A parallel one leaves no loop behind: its counters become the axes of tiles."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce

import libcst as cst

from translate.compiler.frontends.errors import Unsupported, unrolled
from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.tilelang import (
    api,
    arithmetic,
    assignments,
    expressions,
    reductions,
    syntax,
    threads,
    vector_loops,
)
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.schedulers import Scheduler
from translate.compiler.frontends.tilelang.values import Buffer, Level, Loop, Shape, Value, as_number, as_sequence
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

Body = Callable[[], None]
Statements = Sequence[cst.BaseStatement | cst.BaseSmallStatement]
op = arithmetic.binary


def for_loop(frame: Frame, node: cst.For, block: Callable[[cst.BaseSuite], None]) -> None:
    w, loop = frame.w, frame.evaluate(node.iter)
    body: Body = partial(block, node.body)
    if node.orelse:
        raise Unsupported("a loop with an `else` cannot be translated")
    if isinstance(loop, ir.Expr) and not static.is_static(loop):  # T.thread_binding
        loop = (loop,)
    if not isinstance(loop, Loop) or frame.is_python:
        _unroll(frame, node, _items(frame, loop), body)
        return
    targets = syntax.targets(node.target)
    if len(targets) != len(loop.bounds) or not all(isinstance(each, cst.Name) for each in targets):
        raise Unsupported(f"this loop needs {len(loop.bounds)} plain names for its counters", "T104")
    names = [cst.ensure_type(each, cst.Name).value for each in targets]
    with assignments.scoped(frame):
        if loop.kind == "parallel":
            extents = tuple(w.algebra.difference(stop, start) for start, stop, _ in loop.bounds)
            if any(map(_is_empty, extents)):
                return
            extents, body = _narrowed(frame, node, names, loop, extents, block)
            with threads.together(w), w.parallel(extents, [_wish(name) for name in names]) as counters:
                for name, counter, (start, _, _) in zip(names, counters, loop.bounds, strict=True):
                    frame.variables[name] = counter
                    if start != static.ZERO:
                        frame.variables[name] = w.bind(name, build.index("add", start, w.in_lanes(counter)))
                body()
        elif _may_be_lane(frame, node, loop):
            _as_lane(frame, node, loop, names[0], body)
        elif loop.kind == "persistent":
            _persistent(frame, node, loop, names, body)
        else:
            _nested(frame, node, loop, names, body)


def _is_empty(extent: ir.Expr) -> bool:
    return (static.literal(extent) or 0) < 0 or extent == static.ZERO


def _indexes_a_buffer(frame: Frame, node: cst.For) -> bool:
    """Whether the counter stands in a subscript of a buffer on the chip. Any other loop is not worth a try."""
    for each in descendants(node.body):
        if isinstance(each, cst.Subscript) and isinstance(each.value, cst.Name):
            owner = frame.variables.get(each.value.value)
            is_on_chip = isinstance(owner, Buffer) or getattr(owner, "on_chip", None)
            if is_on_chip and any(map(node.target.deep_equals, descendants(each))):
                return True
    return False


def _may_be_lane(frame: Frame, node: cst.For, loop: Loop) -> bool:
    w, ((start, stop, step), *others) = frame.w, loop.bounds
    is_of_threads = loop.kind == "serial" and w.thread_lanes > 0 and not loop.stages
    is_own = loop.kind == "vectorized" or (is_of_threads and _indexes_a_buffer(frame, node))
    is_plain = not others and step == static.ONE and static.is_static(start) and static.is_static(stop)
    return is_own and is_plain and node not in w.lessons.serial_loops and not _is_empty(op("sub", stop, start))


def _as_lane(frame: Frame, node: cst.For, loop: Loop, name: str, body: Body) -> None:
    w, (start, stop, _) = frame.w, loop.bounds[0]
    extent = w.algebra.difference(stop, start)
    with vector_loops.attempted(
        w, frame.reading.problems, node, extent, _wish(name), loop.kind == "vectorized"
    ) as counter:
        frame.variables[name] = counter
        if start != static.ZERO:
            frame.variables[name] = w.bind(name, build.index("add", start, w.in_lanes(counter)))
        body()


def _unroll(frame: Frame, node: cst.For, items: tuple[Value, ...], body: Body) -> None:
    outer = frame.reading.copies
    frame.reading.copies = unrolled(outer, len(items))
    try:
        for item in items:
            assignments.assign(frame, node.target, item)
            body()
    finally:
        frame.reading.copies = outer


def _narrowed(
    frame: Frame, node: cst.For, names: list[str], loop: Loop, extents: Shape, block: Callable[[cst.BaseSuite], None]
) -> tuple[Shape, Body]:
    """A parallel loop that is all under `if i < count` is a shorter loop."""
    match node.body.body:
        case [cst.If(cst.Comparison(cst.Name(name), [cst.ComparisonTarget(cst.LessThan(), bound)]), body, None)]:
            uses_counter = any(isinstance(each, cst.Name) and each.value in names for each in descendants(bound))
            axis = names.index(name) if name in names and not uses_counter else None
            if axis is not None and loop.bounds[axis][0] == static.ZERO:
                count = as_number(expressions.operand(frame, bound))
                is_shorter = static.is_static(count) and frame.w.algebra.at_most(count, extents[axis])
                if is_shorter and frame.w.sizes.is_power(static.resolve(count)):
                    return (*extents[:axis], count, *extents[axis + 1 :]), partial(block, body)
    return extents, partial(block, node.body)


def _wish(name: str) -> str:
    return name if name.strip("_") else "step"


def _items(frame: Frame, loop: Value) -> tuple[Value, ...]:
    if not isinstance(loop, Loop):
        return as_sequence(loop)
    bounds = [frame.w.parameters.literal(each) for each in loop.bounds[0]]
    if None in bounds:
        raise Unsupported("a loop in a plain function needs literal bounds")
    return constants.range_items(*(bound.value for bound in bounds if bound))


def _nested(frame: Frame, node: cst.For, loop: Loop, names: list[str], body: Body) -> None:
    if not names:
        return body()
    with _serial(frame, node, _wish(names[0]), *loop.bounds[0], loop.stages) as counter:
        frame.variables[names[0]] = counter
        return _nested(frame, node, replace(loop, bounds=loop.bounds[1:]), names[1:], body)


def _steps(w: Writer, start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> ir.Expr:
    """How many iterations a loop has. TileLang looks at the sign of a compile-time step only."""
    if w.algebra.non_negative(step) or not static.is_static(step):
        return api.ceildiv(w, op("sub", stop, start), step)
    if w.algebra.negative(step):
        return op("cdiv", op("sub", start, stop), arithmetic.unary("neg", step))
    return arithmetic.unary("neg", op("floordiv", op("sub", start, stop), step))


@contextmanager
def _serial(
    frame: Frame, key: object, wish: str, start: ir.Expr, stop: ir.Expr, step: ir.Expr, stages: ir.Expr | None = None
) -> Iterator[ir.Expr]:
    """Opens a loop and gives its counter. One that may run backwards, or differs by lane, counts its steps from 0."""
    w, location = frame.w, frame.w.location
    start, stop, step = (each if w.is_steady(each) else w.named(f"{wish}_bound", each) for each in (start, stop, step))
    if not w.algebra.non_negative(step) or any(map(build.shape_of, (start, stop, step))):
        count = _steps(w, start, stop, step)
        if build.shape_of(count):
            count = w.named(f"{wish}_count", count)
        longest = count
        for axis in reversed(range(len(build.shape_of(count)))):  # each lane stops at its own count
            extent = w.lanes[axis].extent if axis in w.lanes_in(count) else static.ONE
            masked = reductions.masked(w, longest, axis, extent, static.ZERO)
            longest = reductions.reduce(w, "max", masked, axis, build.shape_of(count)[axis])
        with _serial(frame, key, f"{wish}_step", static.ZERO, longest, static.ONE, stages) as n:
            counter = w.bind(wish, build.index("add", start, build.index("mul", n, step)))
            with w.only_where(op("lt", n, count)) if build.shape_of(count) else nullcontext():
                yield counter
        return
    is_wide = any(dtypes.may_be(dtypes.of(each), "int64") for each in (start, stop, step))
    counter = w.variable(wish, ir.Tile(dtypes.INT64 if is_wide else dtypes.INT32))
    w.algebra.ranges[counter.id] = start, stop
    if stages:
        w.hints.setdefault("stages", stages)
    level = Level(counter, stop, key) if (start, step) == (static.ZERO, static.ONE) else None
    with w.inner(key, level) as block:
        yield counter
    w.location = location
    w.emit(ir.For(counter, start, stop, step, tuple(block), stages))
    w.release(w.block[-1:])


def _persistent(frame: Frame, node: cst.For, loop: Loop, names: list[str], body: Body) -> None:
    """Blocks take tiles in turn. Those are numbered in panels, each a group of the last axis wide."""
    w, (wave, index, size) = frame.w, loop.schedule
    *others, last = (stop for _, stop, _ in loop.bounds)
    group = w.bind("group", op("max", op("min", size, last), static.ONE))
    rows = reduce(partial(op, "mul"), others or [static.ONE])
    total = op("mul", op("mul", op("cdiv", last, group), group), rows)
    with _serial(frame, node, "tile", index, total, wave) as n:
        row: ir.Expr = w.bind("row", op("floordiv", n, group))
        column = op("add", op("mul", op("floordiv", row, rows), group), op("mod", n, group))
        frame.variables[names[-1]] = column = w.bind(names[-1], column)
        for name, extent in zip(reversed(names[:-1]), reversed(others), strict=True):
            frame.variables[name] = w.bind(name, op("mod", row, extent))
            row = op("floordiv", row, extent)
        with w.inner() as block:
            body()
        w.emit(ir.If(op("lt", column, last), tuple(block)))


@dataclass(frozen=True)
class Counted:
    """A loop that counts from 0 by 1."""

    wish: str
    count: ir.Expr
    body: Statements
    enter: Callable[[ir.Expr], None]  # binds what follows from the counter
    leave: Callable[[], None] = lambda: None


def counted(frame: Frame, node: cst.CSTNode) -> Counted | None:
    match node:
        case cst.For(cst.Name(name), orelse=None) if isinstance(loop := frame.evaluate(node.iter), Loop):
            (start, stop, step), *others = loop.bounds
            if (
                loop.kind == "serial"
                and (start, step, others) == (static.ZERO, static.ONE, [])
                and not threads.varies(stop)
            ):
                return Counted(
                    _wish(name), stop, node.body.body, lambda counter: frame.variables.update({name: counter})
                )
        case cst.While(cst.Call(cst.Attribute(cst.Name(name), cst.Name("valid")), []), orelse=None):
            scheduler = frame.variables.get(name)
            *body, last = _without_labels(frame, node.body.body)
            is_advanced = isinstance(last, cst.SimpleStatementLine) and [
                frame.source.code(each) for each in last.body
            ] == [f"{name}.next_tile()"]
            has_jumps = any(isinstance(each, cst.Continue) for each in descendants(node))
            if isinstance(scheduler, Scheduler) and is_advanced and not has_jumps:
                return Counted("wave", scheduler.turns(), body, scheduler.enter, scheduler.leave)
    return None


def _without_labels(frame: Frame, body: Statements) -> Statements:
    """The last statement may stand in a `with` that only names it."""
    match body[-1]:
        case cst.With([item]) if syntax.is_hint(syntax.name_of(frame.reading.resolver, frame.source, item.item)):
            return [*body[:-1], *body[-1].body.body]
    return body


def counting(frame: Frame, key: object, loop: Counted) -> AbstractContextManager[ir.Expr]:
    return _serial(frame, key, loop.wish, static.ZERO, loop.count, static.ONE)


def while_loop(frame: Frame, node: cst.While, read: Callable[[Statements], None]) -> None:
    w, location = frame.w, frame.w.location
    if loop := counted(frame, node):
        with assignments.scoped(frame), counting(frame, node, loop) as counter:
            loop.enter(counter)
            read(loop.body)
            loop.leave()
        return
    with assignments.scoped(frame), w.inner(node) as block:
        test = expressions.condition(frame, node.test)
        if block or build.shape_of(test) or node.orelse or frame.is_python:
            raise Unsupported("this `while` needs a plain condition that is the same for the whole block")
        read(node.body.body)
    w.location = location
    w.emit(ir.While(test, tuple(block)))
    w.release(block)
