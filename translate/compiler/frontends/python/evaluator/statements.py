"""Reads the statements of device code. A problem is recorded, and reading goes on, so that a run lists them all."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import libcst as cst

from translate.compiler.frontends.errors import (
    EndlessRecursion,
    NestTooLarge,
    NeverCompiles,
    TooManyLevels,
    Unsupported,
)
from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.evaluator import absence, branches, integers, loops, records
from translate.compiler.frontends.python.evaluator.assignments import assign
from translate.compiler.frontends.python.evaluator.builtin_calls import assert_, requirement, static_assert
from translate.compiler.frontends.python.evaluator.expressions import (
    WALK,
    condition,
    evaluate,
    evaluate_whole,
    where_none,
)
from translate.compiler.frontends.python.evaluator.frame import AlreadyReported, Frame, Located
from translate.compiler.frontends.python.evaluator.operands import NeedsLiteral, as_expression
from translate.compiler.frontends.python.evaluator.values import Closure, Unusable, Value, has_type
from translate.compiler.frontends.python.names import Definition
from translate.compiler.frontends.python.variables import assignment_counts, bound_names
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import KEEP
from translate.core.diagnostics import Refusal

Statement: TypeAlias = cst.BaseStatement | cst.BaseSmallStatement


def read_suite(frame: Frame, suite: cst.BaseSuite | None, rest: Sequence[Statement] = ()) -> None:
    """`rest` follows the `if` that holds the suite, where each of its branches takes a copy of that."""
    pending: list[Statement] = [*(suite.body if suite else ()), *rest]
    while pending and not walk.always_jumps(tuple(frame.output[-1:])):
        node = pending.pop(0)
        above = comments.own_lines(getattr(node, "leading_lines", ()))
        frame.output.extend(comments.above_dropped(above, comments.hints_in(node, frame.dialect.hints)))
        if isinstance(node, cst.If) and node in frame.inferred.splits:
            _read_or_report(frame, node, pending)
            return
        _read_or_report(frame, node, ())
    frame.output.extend(comments.own_lines(getattr(suite, "footer", ())))


def _read_or_report(frame: Frame, node: Statement, rest: Sequence[Statement]) -> None:
    frame.location = frame.source.location(node)
    start = len(frame.output)
    try:
        with frame.at(node):
            _statement(frame, node, rest)
        integers.require_indices(frame, frame.output[start:])
        return
    except Located as error:
        if isinstance(error.cause, NeedsLiteral) and frame.context.may_retry:
            raise
        if isinstance(error.cause, NestTooLarge) and frame.copies > 1:
            raise error.cause from None
        if _may_be_skipped(frame, error.cause):
            frame.emit(requirement(static.FALSE, error.cause.message))
            frame.emit(ir.Return())
            return
        if isinstance(error.cause, EndlessRecursion | NeverCompiles) and not frame.is_kernel:
            raise
        frame.problems.extend(error.diagnostics)
    except Refusal as error:
        frame.problems.extend(error.diagnostics)
    except AlreadyReported:
        pass
    frame.env.update(dict.fromkeys(assignment_counts(node), Unusable()))


def _may_be_skipped(frame: Frame, problem: Unsupported) -> bool:
    """Whether a compile-time condition can skip the statement, so that it need only fail to compile."""
    if isinstance(problem, TooManyLevels):
        may_have_returned = any(test for test, _ in frame.returns)
        return not frame.is_kernel and bool(frame.conditions or may_have_returned)
    # T105 is for a name that the toolkit lacks.
    return (problem.code == "T105" or isinstance(problem, NeverCompiles)) and bool(frame.conditions)


def _statement(frame: Frame, node: Statement, rest: Sequence[Statement]) -> None:
    match node:
        case cst.SimpleStatementLine():
            _line(frame, node)
        case cst.Assign():
            value, is_none = evaluate_whole(frame, node.value), where_none(frame, node.value)
            for target in node.targets:
                _assign_variable(frame, target.target, value)
                if isinstance(target.target, cst.Name):
                    absence.note(frame.env, target.target.value, is_none)
                if len(node.targets) > 1:
                    value = evaluate(frame, target.target)
        case cst.AnnAssign():
            if node.value:
                _assign_variable(frame, node.target, evaluate_whole(frame, node.value))
                if (
                    frame.context.resolver.symbol(frame.source, node.annotation.annotation)
                    in frame.dialect.constant_markers
                ):
                    frame.variables -= set(bound_names(node.target))
        case cst.AugAssign():
            _assign_variable(frame, node.target, WALK.augmented(frame, node), augmented=True)
        case cst.Expr(cst.Call(cst.Name(name), args)) if name == KEEP:
            _keep(frame, [arg.value for arg in args])
        case cst.Expr():
            _emit_effect(frame, evaluate_whole(frame, node.value))
        case cst.Assert():
            if frame.dialect.checks_assertions:
                _assert(frame, node)
        case cst.Raise():
            _raise(frame, node)
        case cst.Return():
            read_return(frame, node.value)
        case cst.Break() | cst.Continue():
            if not frame.loop_depth:
                raise Unsupported("an unrolled loop cannot be left early", "T104")
            jump = ir.Break if isinstance(node, cst.Break) else ir.Continue
            frame.emit(jump(location=frame.location))
        case cst.If():
            read_then = partial(read_suite, frame, node.body, rest)
            branches.read_if(frame, node, read_then, partial(_else, frame, node.orelse, rest))
        case cst.For(orelse=cst.Else()) | cst.While(orelse=cst.Else()):
            raise Unsupported("a loop cannot have an `else`", "T104")
        case cst.For():
            loops.read_for(frame, node, partial(read_suite, frame, node.body))
        case cst.While():
            loops.read_while(frame, node, partial(read_suite, frame, node.body))
        case cst.FunctionDef():
            frame.env[node.name.value] = Closure(Definition(frame.source, node), node.name.value, frame)
        case cst.Pass():
            pass
        case _:
            raise Unsupported(f"this kind of statement ({type(node).__name__}) cannot be translated")


def _assign_variable(frame: Frame, target: cst.BaseExpression, value: Value, augmented: bool = False) -> None:
    assign(frame, target, value, augmented)
    frame.variables |= set(bound_names(target))


def _line(frame: Frame, node: cst.SimpleStatementLine) -> None:
    """A comment at the end of the line goes with the last statement that came of it."""
    hints = comments.hints_in(node, frame.dialect.hints)
    frame.emit_comments(comments.beside_dropped(comments.within(*node.body), hints))
    start = len(frame.output)
    for small in node.body:
        _statement(frame, small, ())
    for text in comments.beside_dropped(comments.within(node.trailing_whitespace), hints):
        if len(frame.output) > start:
            frame.output[-1] = replace(frame.output[-1], comment=text)
        else:
            frame.emit(ir.Comment(text))


def _else(frame: Frame, node: cst.If | cst.Else | None, rest: Sequence[Statement]) -> None:
    if node is None:
        read_suite(frame, None, rest)
        return
    frame.output.extend(comments.own_lines(node.leading_lines))
    if isinstance(node, cst.If):
        _read_or_report(frame, node, rest)
        return
    if text := comments.after_colon(node.body):
        frame.emit(ir.Comment(text))
    read_suite(frame, node.body, rest)


def _assert(frame: Frame, node: cst.Assert) -> None:
    test = condition(frame, node.test)
    message = evaluate(frame, node.msg) if node.msg else None
    assertion = static_assert if static.is_static(test) else assert_
    _emit_effect(frame, assertion(test, message))


def _raise(frame: Frame, node: cst.Raise) -> None:
    message = node.exc.args[0].value if isinstance(node.exc, cst.Call) and node.exc.args else node
    _emit_effect(frame, static_assert(static.FALSE, static.const(frame.source.code(message))))
    frame.emit(ir.Return())


def _keep(frame: Frame, names: list[cst.BaseExpression]) -> None:
    """Keeps those of the names that are variables or constants."""
    found: list[ir.Name] = []
    for name in names:
        with contextlib.suppress(Unsupported, Located, AlreadyReported):
            found += walk.find(as_expression(evaluate(frame, name)), ir.Name)
    kept = dict.fromkeys(each for each in found if has_type(each, ir.Tile, ir.Tuple, ir.Number, ir.DType))
    _emit_effect(frame, build.op("keep", kept, ir.Static()))


def _emit_effect(frame: Frame, result: object) -> None:
    """For a result that nothing uses. It is dropped unless it has an effect. A list holds several stores."""
    if isinstance(result, ir.Store):
        frame.emit(replace(result, location=frame.location))
    elif isinstance(result, list):
        for each in result:
            _emit_effect(frame, each)
    elif isinstance(result, ir.Expr) and walk.has_effects(result):
        frame.emit(ir.Evaluate(result, location=frame.location))


def read_return(frame: Frame, node: cst.BaseExpression | None) -> None:
    result = static.NONE if node is None else evaluate_whole(frame, node)
    if records.has_record(result):
        frame.results.append(result)
        result = records.packed(result)
    gives_nothing = isinstance(result, ir.Store) or (isinstance(result, ir.Call) and has_type(result, ir.Static))
    if gives_nothing:
        _emit_effect(frame, result)
    value = None if gives_nothing or result == static.NONE else as_expression(result)
    if value is not None:
        if frame.loop_depth:
            raise Unsupported("a value cannot be returned from inside a loop")
        kinds = value.type.items if isinstance(value.type, ir.Tuple) else (value.type,)
        if any(isinstance(kind, ir.Array) for kind in kinds):
            raise Unsupported("a helper cannot return an array; return the bounds, and slice in the caller")
    frame.returns.append((build.all_of(frame.conditions), value))
    frame.emit(ir.Return(value, location=frame.location))
