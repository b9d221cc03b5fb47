"""Reads the statements of device code."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.cutile import api
from translate.compiler.frontends.errors import EndlessRecursion, NestTooLarge, TooManyLevels, Unsupported, unrolled
from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.evaluator import integers, lookup, merging, retyping
from translate.compiler.frontends.python.evaluator.assignments import assign, forget_views_of
from translate.compiler.frontends.python.evaluator.expressions import binary, condition, evaluate, evaluate_whole
from translate.compiler.frontends.python.evaluator.frame import AlreadyReported, Frame, Located
from translate.compiler.frontends.python.evaluator.operands import NeedsLiteral, as_expression, as_literal, as_operand
from translate.compiler.frontends.python.evaluator.values import Closure, Unusable, Value, toolkit_name
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.frontends.python.variables import assignment_counts
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import KEEP
from translate.core import limits
from translate.core.diagnostics import Refusal

Statement = cst.BaseStatement | cst.BaseSmallStatement


def read_suite(frame: Frame, suite: cst.BaseSuite | None, rest: Sequence[Statement] = ()) -> None:
    pending: list[Statement] = [*(suite.body if suite else ()), *rest]
    while pending and not walk.always_jumps(tuple(frame.output[-1:])):
        node = pending.pop(0)
        frame.output.extend(comments.own_lines(getattr(node, "leading_lines", ())))
        if isinstance(node, cst.If) and node in frame.lessons.splits:
            _guarded(frame, node, pending)
            return
        _guarded(frame, node, ())
    frame.output.extend(comments.own_lines(getattr(suite, "footer", ())))


def _guarded(frame: Frame, node: Statement, rest: Sequence[Statement]) -> None:
    """Records what is wrong with one statement and carries on, so that a run lists every problem."""
    frame.location = frame.source.location(node)
    try:
        with frame.at(node):
            start = len(frame.output)
            _statement(frame, node, rest)
        integers.learn_integers(frame, _indices(tuple(map(walk.header, frame.output[start:]))))
        return
    except Located as error:
        if isinstance(error.cause, NeedsLiteral) and frame.reader.may_retry:
            raise
        if isinstance(error.cause, NestTooLarge) and frame.copies > 1:
            raise error.cause from None
        is_invalid_arm = error.cause.code == "T105" and frame.conditions  # the source cannot compile it either
        if is_invalid_arm or (isinstance(error.cause, TooManyLevels) and _may_end_recursion(frame)):
            frame.emit(ir.Evaluate(api.static_assert(static.FALSE, static.const(error.cause.message))))
            frame.emit(ir.Return())
            return
        if isinstance(error.cause, EndlessRecursion) and not frame.is_kernel:
            raise
        frame.problems.extend(error.diagnostics)
    except Refusal as error:
        frame.problems.extend(error.diagnostics)
    except AlreadyReported:
        pass
    frame.env.update(dict.fromkeys(assignment_counts(node), Unusable()))


def _may_end_recursion(frame: Frame) -> bool:
    """Whether a compile-time condition can keep a helper from reaching the current statement."""
    return not frame.is_kernel and bool(frame.conditions or any(test for test, _ in frame.returns))


def _indices(block: ir.Block) -> tuple[ir.Expr, ...]:
    """The values that have to be integers, leaving out those that a compile-time choice may skip."""
    if walk.ops(block, "select", "logical_and", "logical_or"):
        return ()
    found = [a.offsets if isinstance(a, ir.View) else a.indices for a, _ in walk.accesses(block)]
    found += [(loop.start, loop.stop, loop.step) for loop in walk.find(block, ir.For)]
    found += [op.args for op in walk.ops(block, "slice", "cdiv", "lshift", "rshift")]
    return tuple(value for values in found for value in values)


def _statement(frame: Frame, node: Statement, rest: Sequence[Statement]) -> None:
    match node:
        case cst.SimpleStatementLine():
            _line(frame, node)
        case cst.Assign():
            value = evaluate_whole(frame, node.value)
            for target in node.targets:
                assign(frame, target.target, value)
                if len(node.targets) > 1:
                    value = evaluate(frame, target.target)
        case cst.AnnAssign():
            if node.value:
                assign(frame, node.target, evaluate_whole(frame, node.value))
        case cst.AugAssign():
            operator = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))
            value = binary(operator, evaluate(frame, node.target), evaluate(frame, node.value))
            assign(frame, node.target, value, augmented=True)
        case cst.Expr(cst.Call(cst.Name(name), args)) if name == KEEP:
            _keep(frame, [arg.value for arg in args])
        case cst.Expr():
            _effect(frame, evaluate_whole(frame, node.value))
        case cst.Assert():
            test, message = condition(frame, node.test), node.msg and evaluate(frame, node.msg)
            _effect(frame, api.TOOLKIT["static_assert" if static.is_static(test) else "assert_"](test, message))
        case cst.Raise():
            text = frame.source.code(
                node.exc.args[0].value if isinstance(node.exc, cst.Call) and node.exc.args else node
            )
            _effect(frame, api.static_assert(static.FALSE, static.const(text)))
            frame.emit(ir.Return())
        case cst.Return():
            read_return(frame, node.value)
        case cst.Break() | cst.Continue():
            if not frame.loop_depth:
                raise Unsupported("an unrolled loop cannot be left early", "T104")
            frame.emit((ir.Break if isinstance(node, cst.Break) else ir.Continue)(location=frame.location))
        case cst.If():
            _if(frame, node, rest)
        case cst.For(orelse=cst.Else()) | cst.While(orelse=cst.Else()):
            raise Unsupported("a loop cannot have an `else`", "T104")
        case cst.For():
            _for(frame, node)
        case cst.While():
            _while(frame, node)
        case cst.FunctionDef():
            frame.env[node.name.value] = Closure(Definition(frame.source, node), node.name.value, frame)
        case cst.Pass():
            pass
        case _:
            raise Unsupported(f"this kind of statement ({type(node).__name__}) cannot be translated")


def _line(frame: Frame, node: cst.SimpleStatementLine) -> None:
    frame.output.extend(map(ir.Comment, comments.within(*node.body)))
    start = len(frame.output)
    for small in node.body:
        _statement(frame, small, ())
    for text in comments.within(node.trailing_whitespace):
        if len(frame.output) > start:
            frame.output[-1] = replace(frame.output[-1], comment=text)
        else:
            frame.emit(ir.Comment(text))


def _keep(frame: Frame, names: list[cst.BaseExpression]) -> None:
    """Keeps those of the names that are variables or constants."""
    kept: list[ir.Name] = []
    for name in names:
        with contextlib.suppress(Unsupported, Located, AlreadyReported):
            kept += walk.find(as_expression(evaluate(frame, name)), ir.Name)
    values = dict.fromkeys(each for each in kept if isinstance(each.type, ir.Tile | ir.Tuple | ir.Number | ir.DType))
    _effect(frame, build.op("keep", values, ir.Static()))


def _effect(frame: Frame, result: object) -> None:
    if isinstance(result, ir.Store):
        frame.emit(replace(result, location=frame.location))
    elif isinstance(result, ir.Expr) and walk.has_effects(result):
        frame.emit(ir.Evaluate(result, location=frame.location))


def read_return(frame: Frame, node: cst.BaseExpression | None) -> None:
    result = static.NONE if node is None else evaluate_whole(frame, node)
    if isinstance(result, ir.Store) or (isinstance(result, ir.Call) and isinstance(result.type, ir.Static)):
        _effect(frame, result)
        result = static.NONE
    value = None if result == static.NONE else as_expression(result)
    if value and frame.loop_depth:
        raise Unsupported("a value cannot be returned from inside a loop")
    if value and any(isinstance(kind, ir.Array) for kind in getattr(value.type, "items", [value.type])):
        raise Unsupported("a helper cannot return an array; return the bounds, and slice in the caller")
    frame.returns.append((build.all_of(frame.conditions), value))
    frame.emit(ir.Return(value, location=frame.location))


def _if(frame: Frame, node: cst.If, rest: Sequence[Statement]) -> None:
    location = frame.source.location(node)
    frame.output.extend(map(ir.Comment, comments.within(node.test)))
    test = condition(frame, node.test)

    def read_else() -> None:
        if node.orelse:
            frame.output.extend(comments.own_lines(node.orelse.leading_lines))
        if isinstance(node.orelse, cst.If):
            _guarded(frame, node.orelse, rest)
            return
        if node.orelse and (text := comments.after_colon(node.orelse.body)):
            frame.emit(ir.Comment(text))
        read_suite(frame, node.orelse.body if node.orelse else None, rest)

    if (known := frame.decide(test)) is not None:
        if known:
            read_suite(frame, node.body, rest)
        else:
            read_else()
        return
    _store_changing_parameters(frame, node)
    before, arms, envs = frame.env, [], []
    for holds, read in ((test, lambda: read_suite(frame, node.body, rest)), (build.negate(test), read_else)):
        frame.env, conditions = dict(before), frame.conditions
        frame.conditions = [*conditions, holds] if static.is_static(test) else conditions
        try:
            arms.append(frame.collect(read))
        finally:
            frame.conditions = conditions
        if not walk.always_jumps(arms[-1]):
            envs.append(frame.env)
    if len(envs) == 2:
        frame.env = merging.merge(frame, node, test, *envs)
    else:
        frame.env = envs[0] if envs else before
    frame.emit(ir.If(test, arms[0], arms[1], location=location, comment=comments.after_colon(node.body)))


def _store_changing_parameters(frame: Frame, node: cst.CSTNode) -> None:
    """A constant parameter that the statement turns into a variable has to be one before it."""
    for name in sorted(assignment_counts(node).keys() & frame.parameters & frame.lessons.run_time):
        value = frame.env[name]
        if isinstance(value, ir.Name) and value.id == name and isinstance(value.type, ir.Number):
            assign(frame, cst.Name(name), build.as_tile(value))


def _loop_body(frame: Frame, node: cst.For | cst.While, counter: ir.Name | None) -> tuple[ir.Expr, ir.Block]:
    """Variables keep their types from one iteration to the next; those born inside do not outlive the loop."""
    _store_changing_parameters(frame, node)
    changed = set(assignment_counts(node.body)) - {counter.id if counter else ""}
    for name in sorted(changed & frame.env.keys()):
        if not isinstance(frame.env[name], Unusable):
            frame.env[name] = merging.as_variable(frame, name, frame.env[name])
    forget_views_of(frame, changed)
    before = frame.env
    frame.env = {**before, counter.id: counter} if counter else dict(before)
    with frame.lazily():
        test = condition(frame, node.test) if isinstance(node, cst.While) else static.TRUE
    is_unrolled = counter is not None and static.is_static(counter)
    depth = frame.loop_depth
    frame.loop_depth = 0 if is_unrolled else depth + 1
    try:
        body = frame.collect(lambda: read_suite(frame, node.body))
    finally:
        frame.loop_depth = depth
    for name in sorted(changed & before.keys()):  # an integer variable stays one
        old, new = before[name], frame.env[name]
        is_integer = isinstance(old, ir.Name) and dtypes.always(dtypes.of(old), *dtypes.INTEGERS)
        if (
            is_integer
            and isinstance(new, ir.Name)
            and any(name in walk.reads(s) for s in walk.find(body, ir.Assign) if s.target == new)
        ):
            integers.learn_integers(frame, (new,))
    if is_unrolled:
        for name in sorted(changed & before.keys()):
            if not retyping.keeps_type(before[name], frame.env[name]):
                retyping.learn(frame, cst.ensure_type(node, cst.For), name, before[name], frame.env[name])
    frame.env = {name: value for name, value in before.items() if not counter or name != counter.id}
    return test, body


def _while(frame: Frame, node: cst.While) -> None:
    location = frame.location
    test, body = _loop_body(frame, node, None)
    frame.emit(ir.While(test, body, location=location, comment=comments.after_colon(node.body)))


def _for(frame: Frame, node: cst.For) -> None:
    location, iterable = frame.location, node.iter
    frame.output.extend(map(ir.Comment, comments.within(iterable)))
    is_unrolled = toolkit_name(_called(frame, iterable)) == "static_iter"
    if is_unrolled:
        arguments = cst.ensure_type(iterable, cst.Call).args
        if len(arguments) != 1:
            raise Unsupported("`static_iter` takes one argument", "T104")
        iterable = arguments[0].value
    if _called(frame, iterable) != "builtins.range":
        _unroll(frame, node, _sequence(frame, iterable))
        return
    bounds = [as_operand(evaluate(frame, arg.value)) for arg in cst.ensure_type(iterable, cst.Call).args]
    if not 1 <= len(bounds) <= 3 or not isinstance(node.target, cst.Name):
        raise Unsupported("a loop takes one name, and `range` one to three arguments", "T104")
    start, stop = (static.ZERO, bounds[0]) if len(bounds) == 1 else bounds[:2]
    step = bounds[2] if len(bounds) == 3 else static.ONE
    if is_unrolled and all(static.literal(bound) is not None for bound in bounds):
        _unroll(frame, node, _sequence(frame, iterable))
        return
    dtype = dtypes.promote(dtypes.of(start), dtypes.promote(dtypes.of(stop), dtypes.of(step)))
    # Only integers can bound a loop, whatever else their dtypes might have been.
    dtype = dtype if dtypes.may_be(dtype, "int64") else dtypes.INT32
    counter = ir.Name(node.target.value, ir.Number("int") if is_unrolled else ir.Tile(dtype))
    loop = ir.For(counter, start, stop, step, (), location=location, comment=comments.after_colon(node.body))
    changes = retyping.changed_by(frame, node)
    if not all(retyping.is_wider_float(frame, old, new) for old, new in changes.values()):
        _peel(frame, node, loop)
        return
    for name, (_, new) in changes.items():
        assert isinstance(new, ir.Tile)
        assign(frame, cst.Name(name), build.cast(as_operand(frame.env[name]), new.dtype))
    frame.emit(replace(loop, body=_loop_body(frame, node, counter)[1]))


def _peel(frame: Frame, node: cst.For, loop: ir.For) -> None:
    """Writes an unrolled loop's first iteration ahead of the others, for the types to settle in it."""
    runs = static.integer(
        "gt", static.integer("mul", static.integer("sub", loop.stop, loop.start), loop.step), static.ZERO
    )
    if (static.literal(loop.step) or 0) > 0:
        runs = static.integer("gt", loop.stop, loop.start)

    def read() -> None:
        _unroll(frame, node, [loop.start])
        rest = replace(loop, start=build.index("add", loop.start, loop.step))
        frame.emit(replace(rest, body=_loop_body(frame, node, loop.counter)[1]))

    _store_changing_parameters(frame, node)
    before, conditions = frame.env, frame.conditions
    frame.env, frame.conditions = dict(before), [*conditions, runs]
    try:
        body = frame.collect(read)
    finally:
        frame.conditions = conditions
    merged = merging.merge(frame, None, runs, frame.env, before)
    if any(isinstance(merged[name], Unusable) and not isinstance(before[name], Unusable) for name in before):
        frame.emit(ir.Evaluate(api.static_assert(runs, static.const("the loop has to run at least once"))))
        frame.output.extend(body)
        return
    frame.env = merged
    frame.emit(ir.If(runs, body, location=loop.location))


def _called(frame: Frame, node: cst.BaseExpression) -> str:
    if not isinstance(node, cst.Call) or lookup.is_local(frame, node.func):
        return ""
    callee = evaluate(frame, node.func)
    return callee.path if isinstance(callee, Symbol) else ""


def _sequence(frame: Frame, node: cst.BaseExpression) -> Sequence[Value]:
    """The values of a compile-time iterable."""
    function = _called(frame, node).removeprefix("builtins.")
    args = [arg.value for arg in node.args] if isinstance(node, cst.Call) else []
    if function == "range":
        numbers = range(*(as_literal(evaluate(frame, arg)) for arg in args))
        return [static.const(number) for number in numbers[: limits.LOOP_COPIES + 1]]
    if function == "enumerate" and len(args) == 1:
        return [(static.const(position), item) for position, item in enumerate(_sequence(frame, args[0]))]
    if function == "zip":
        return list(zip(*(_sequence(frame, arg) for arg in args), strict=False))
    if function == "reversed" and len(args) == 1:
        return _sequence(frame, args[0])[::-1]
    if isinstance(values := evaluate(frame, node), tuple):
        return values
    raise Unsupported("a loop runs over `range`, or over a tuple of known length")


def _unroll(frame: Frame, node: cst.For, values: Sequence[Value]) -> None:
    outer, copies = frame.copies, unrolled(frame.copies, len(values))
    frame.assignments.update(assignment_counts(node))  # every name in it is now bound more than once
    depth = frame.loop_depth
    frame.loop_depth, frame.copies = 0, copies
    try:
        for value in values:
            assign(frame, node.target, value)
            read_suite(frame, node.body)
    finally:
        frame.loop_depth, frame.copies = depth, outer
