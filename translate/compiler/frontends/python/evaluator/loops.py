"""Reads loops. One over values that the file shows is unrolled here, and any other stays a loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import libcst as cst

from translate.compiler.frontends.errors import Unsupported, unrolled
from translate.compiler.frontends.python import comments, constants
from translate.compiler.frontends.python.evaluator import integers, lookup, merging, records, retyping
from translate.compiler.frontends.python.evaluator.assignments import assign, forget_views_of, store_changing_parameters
from translate.compiler.frontends.python.evaluator.builtin_calls import requirement
from translate.compiler.frontends.python.evaluator.expressions import condition, evaluate, evaluate_literal
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.frontends.python.evaluator.operands import as_constant, as_operand
from translate.compiler.frontends.python.evaluator.values import Record, Unusable, Value, has_type
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.python.variables import assignment_counts, bound_names
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

Body: TypeAlias = Callable[[], None]  # reads the loop's body once


def read_while(frame: Frame, node: cst.While, read_body: Body) -> None:
    location = frame.location
    test, body = _read_once(frame, node, None, read_body)
    frame.emit(ir.While(test, body, location=location, comment=comments.after_colon(node.body)))


def read_for(frame: Frame, node: cst.For, read_body: Body) -> None:
    location = frame.location
    frame.emit_comments(comments.within(node.iter))
    form = frame.dialect.loop_form(node.iter, partial(_callee, frame))
    if form.bounds is None:
        _unroll(frame, node, _sequence(frame, form.iterable), read_body)
        return
    bounds = [as_operand(frame.dialect.as_number(evaluate(frame, bound))) for bound in form.bounds]
    if not 1 <= len(bounds) <= 3 or not isinstance(node.target, cst.Name):
        raise Unsupported("a loop takes one name, and `range` one to three arguments", "T104")
    if form.is_unrolled and all(static.literal(bound) is not None for bound in bounds):
        _unroll(frame, node, _range(frame, form.bounds), read_body)
        return

    bounds = list(map(_signed, bounds))
    start, stop = (static.ZERO, bounds[0]) if len(bounds) == 1 else bounds[:2]
    step = bounds[2] if len(bounds) == 3 else static.ONE
    dtype = _counter_dtype(start, stop, step)
    counter = ir.Name(node.target.value, ir.Number("int") if form.is_unrolled else ir.Tile(dtype))
    loop = ir.For(counter, start, stop, step, (), location=location, comment=comments.after_colon(node.body))
    if form.stages and has_type(stages := evaluate(frame, form.stages), ir.Number):
        loop = replace(loop, stages=as_constant(stages))
    changes = retyping.changed_by(frame, node)
    if not all(retyping.is_wider_float(frame, old, new) for old, new in changes.values()):
        _peel(frame, node, loop, read_body)
        return
    for name, (_, new) in changes.items():
        assert isinstance(new, ir.Tile)
        assign(frame, cst.Name(name), build.cast(as_operand(frame.env[name]), new.dtype))
    _, body = _read_once(frame, node, counter, read_body)
    loop = replace(loop, body=body)
    forward = _without_minus(static.resolve(step)) if form.may_count_down and static.is_static(step) else None
    frame.emit(_counting_up(frame, loop, forward) if forward else loop)


def _signed(bound: ir.Expr) -> ir.Expr:
    """A counter is signed in every target."""
    return build.cast(bound, dtypes.INT64) if dtypes.always(dtypes.of(bound), *dtypes.UNSIGNED) else bound


def _without_minus(step: ir.Expr) -> ir.Expr | None:
    """The opposite of a step that is negative by its value, or else by its spelling."""
    match step:
        case ir.Const(value) if value < 0:
            return static.const(-value)
        case ir.Op("neg", (opposite,)):
            return opposite
        case ir.Op("mul", (a, b)):
            first, second = _without_minus(a), _without_minus(b)
            if bool(first) != bool(second):
                return static.integer("mul", first or a, second or b)
    return None


def _counting_up(frame: Frame, loop: ir.For, forward: ir.Expr) -> ir.For:
    """Counts the distance from the start."""
    start = loop.start
    if walk.names(start) & {loop.counter.id, *walk.assigned(loop.body)} or walk.find(start, ir.Load):
        start = frame.hoist(f"first_{loop.counter.id}", start)
    if isinstance(start, ir.Op) and start.name == "sub" and start.args[1] == static.fold(_negated(loop.stop)):
        distance = start.args[0]
    else:
        distance = static.fold(build.elementwise("sub", start, loop.stop))
    done = ir.Name(frame.namer.fresh(f"{loop.counter.id}_back"), loop.counter.type)
    first = ir.Assign(loop.counter, build.elementwise("sub", start, done), location=loop.location)
    return replace(loop, counter=done, start=static.ZERO, stop=distance, step=forward, body=(first, *loop.body))


def _negated(value: ir.Expr) -> ir.Expr:
    return build.elementwise("neg", value)


def _counter_dtype(start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> ir.Expr:
    dtype = dtypes.promote(dtypes.of(start), dtypes.promote(dtypes.of(stop), dtypes.of(step)))
    # Only integers can bound a loop, whatever else their dtypes might have been.
    return dtype if dtypes.may_be(dtype, "int64") else dtypes.INT32


def _read_once(
    frame: Frame, node: cst.For | cst.While, counter: ir.Name | None, read_body: Body
) -> tuple[ir.Expr, ir.Block]:
    """The condition and the body of a loop that stays one.

    Variables keep their types from one iteration to the next, and those born inside do not outlive the loop.
    """
    store_changing_parameters(frame, node)
    counters = {counter.id: counter} if counter else {}
    changed = assignment_counts(node.body).keys() - counters.keys()
    carried = sorted(changed & frame.env.keys())
    for name in carried:
        if isinstance(value := frame.env[name], Record):
            frame.env[name] = records.enter_loop(frame, node, name, value)
        elif not isinstance(value, Unusable):
            frame.env[name] = merging.as_variable(frame, name, value)
    forget_views_of(frame, changed | counters.keys() | records.variables_of(frame, changed))

    before = frame.env
    frame.env = {**before, **counters}
    frame.variables -= counters.keys()
    with frame.lazily():
        test = condition(frame, node.test) if isinstance(node, cst.While) else static.TRUE
    is_unrolled = counter is not None and static.is_static(counter)
    depth = frame.loop_depth
    frame.loop_depth = 0 if is_unrolled else depth + 1
    try:
        body = frame.collect(read_body)
    finally:
        frame.loop_depth = depth

    records.leave_loop(frame, node, before, carried)
    for name in carried:
        _keep_integer(frame, name, before[name], body)
    if is_unrolled:
        for name in carried:
            is_data = not isinstance(before[name], Record) and (node, name) not in frame.inferred.replaced
            if is_data and not retyping.keeps_type(before[name], frame.env[name]):
                retyping.note_change(frame, cst.ensure_type(node, cst.For), name, before[name], frame.env[name])
    frame.env = {name: value for name, value in before.items() if name not in counters}
    return test, body


def _keep_integer(frame: Frame, name: str, old: Value, body: ir.Block) -> None:
    """An integer that the loop updates from its own value stays one, so what is added to it is one too."""
    new = frame.env[name]
    was_integer = isinstance(old, ir.Name) and dtypes.always(dtypes.of(old), *dtypes.INTEGERS)
    if was_integer and isinstance(new, ir.Name):
        updates = (each for each in walk.find(body, ir.Assign) if each.target == new)
        if any(name in walk.reads(update) for update in updates):
            integers.require(frame, [new])


def _peel(frame: Frame, node: cst.For, loop: ir.For, read_body: Body) -> None:
    """Writes an unrolled loop's first iteration ahead of the others, for the types to settle in it."""
    runs = _runs_at_all(loop)

    def read() -> None:
        _unroll(frame, node, [loop.start], read_body)
        start = build.index("add", loop.start, loop.step)
        _, body = _read_once(frame, node, loop.counter, read_body)
        frame.emit(replace(loop, start=start, body=body))

    store_changing_parameters(frame, node)
    before = frame.env
    frame.env = dict(before)
    block = frame.collect(read, under=runs)
    merged = merging.merge(frame, None, runs, frame.env, before)
    if any(isinstance(merged[name], Unusable) and not isinstance(before[name], Unusable) for name in before):
        frame.emit(requirement(runs, "the loop has to run at least once"))
        frame.output.extend(block)
        return
    frame.env = merged
    frame.emit(ir.If(runs, block, location=loop.location))


def _runs_at_all(loop: ir.For) -> ir.Expr:
    if (static.literal(loop.step) or 0) > 0:
        return static.integer("gt", loop.stop, loop.start)
    distance = static.integer("sub", loop.stop, loop.start)
    return static.integer("gt", static.integer("mul", distance, loop.step), static.ZERO)


def _callee(frame: Frame, node: cst.BaseExpression) -> str:
    """The path of the library function that an expression calls, or an empty string."""
    if not isinstance(node, cst.Call) or lookup.is_local(frame, node.func):
        return ""
    callee = evaluate(frame, node.func)
    return callee.path if isinstance(callee, Symbol) else ""


def _range(frame: Frame, bounds: Sequence[cst.BaseExpression]) -> Sequence[Value]:
    return constants.range_items(*(evaluate_literal(frame, bound) for bound in bounds))


def _sequence(frame: Frame, node: cst.BaseExpression) -> Sequence[Value]:
    """The values of a compile-time iterable."""
    function = _callee(frame, node).removeprefix("builtins.")
    args = [arg.value for arg in node.args] if isinstance(node, cst.Call) else []
    if function == "range":
        return _range(frame, args)
    if function == "enumerate" and len(args) == 1:
        return [(static.const(position), item) for position, item in enumerate(_sequence(frame, args[0]))]
    if function == "zip":
        return list(zip(*(_sequence(frame, arg) for arg in args), strict=False))
    if function == "reversed" and len(args) == 1:
        return _sequence(frame, args[0])[::-1]
    values = evaluate(frame, node)
    if not isinstance(values, tuple):
        raise Unsupported("a loop runs over `range`, or over a tuple of known length")
    return values


def _unroll(frame: Frame, node: cst.For, values: Sequence[Value], read_body: Body) -> None:
    depth, copies = frame.loop_depth, frame.copies
    frame.copies = unrolled(copies, len(values))
    frame.loop_depth = 0
    frame.assignments.update(assignment_counts(node))  # every name in it is now bound more than once
    try:
        for value in values:
            assign(frame, node.target, value)
            frame.variables -= set(bound_names(node.target))
            read_body()
    finally:
        frame.loop_depth, frame.copies = depth, copies
