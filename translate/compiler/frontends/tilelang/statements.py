"""Reads statements. A problem is noted, and reading goes on."""

import contextlib
from dataclasses import replace
from functools import partial

import libcst as cst

from translate.compiler.frontends.errors import EndlessRecursion, NestTooLarge, TooManyLevels, Unsupported
from translate.compiler.frontends.python import comments
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.tilelang import (
    arithmetic,
    ascend,
    assignments,
    branches,
    buffers,
    contexts,
    expressions,
    loops,
    roles,
    syntax,
)
from translate.compiler.frontends.tilelang.frame import Frame, Reported
from translate.compiler.frontends.tilelang.loops import Statements
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Function,
    Host,
    Tensor,
    Unusable,
    as_dtype,
    as_number,
    is_dtype,
    meaning_of,
)
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import KEEP
from translate.core.diagnostics import Diagnostic

RESULT = "<result>"
_JUMPS = {
    "T.loop_break": ir.Break,
    "T.break_loop": ir.Break,
    "T.continue_loop": ir.Continue,
    "T.thread_return": ir.Return,
}


def block(frame: Frame, statements: Statements) -> None:
    for position, node in enumerate(statements):
        frame.w.location = location = frame.source.location(node)
        if not frame.is_python:
            for line in comments.own_lines(getattr(node, "leading_lines", ())):
                frame.w.emit(line)
        first = len(frame.w.block)
        if _ends_some_threads(frame, node):
            _with_the_others(frame, cst.ensure_type(node, cst.If), statements[position + 1 :])
            return
        returns = isinstance(node, cst.If) and _has(node, cst.Return)
        try:
            _statement(frame, node, statements[position + 1 :] if returns else ())
        except (Unsupported, Reported) as error:
            if isinstance(error, TooManyLevels) and frame.depth and _is_under_a_switch(frame):
                _fail_to_compile(frame)
                return
            if isinstance(error, EndlessRecursion) and frame.depth:
                raise
            if frame.on_host or (isinstance(error, NestTooLarge) and frame.reading.copies > 1):
                raise
            if isinstance(error, Unsupported):
                frame.reading.problems.append(Diagnostic(error.code, error.message, location))
            frame.variables |= dict.fromkeys(_bound_by(node), Unusable())
        _remark(frame, node, first)
        if returns or RESULT in frame.variables:
            return


def _ends_some_threads(frame: Frame, node: cst.CSTNode) -> bool:
    """Whether it is `if test: T.thread_return()`, in the kernel's own body."""
    match node:
        case cst.If(_, cst.IndentedBlock([cst.SimpleStatementLine([cst.Expr(cst.Call() as call)])]), None):
            is_outermost = frame.source.parents[node] is frame.reading.launch.body
            name = syntax.name_of(frame.reading.resolver, frame.source, call)
            return is_outermost and name == "T.thread_return" and frame.w.thread_lanes > 0
    return False


def _with_the_others(frame: Frame, node: cst.If, rest: Statements) -> None:
    """The rest of the kernel, for the threads that go on."""
    w = frame.w
    try:
        test = expressions.condition(frame, node.test)
    except (Unsupported, Reported) as error:
        if isinstance(error, Unsupported):
            frame.reading.problems.append(Diagnostic(error.code, error.message, w.location))
        return
    if not build.shape_of(test):
        w.emit(ir.If(test, (ir.Return(location=w.location),)))
        block(frame, rest)
        return
    with w.only_where(w.bind("is_running", arithmetic.negation(test))), w.given(build.negate(test)):
        block(frame, rest)


def _is_under_a_switch(frame: Frame) -> bool:
    """Whether a compile-time condition of the current helper's own leads here."""
    return not frame.on_host and len(frame.w.parameters.switches) > frame.reading.calls[-1][1]


def _fail_to_compile(frame: Frame) -> None:
    frame.w.emit(ir.Evaluate(build.op("static_assert", (static.FALSE,), ir.Static())))
    if frame.depth:
        frame.variables[RESULT] = Unusable(Unsupported("this call raises an error", "T104"))


def _has(node: cst.CSTNode, *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in syntax.own_nodes(node))


def _bound_by(node: cst.CSTNode) -> list[str]:
    targets = [each.target for each in descendants(node) if isinstance(each, cst.AssignTarget | cst.AnnAssign)]
    names = (each for target in targets if not isinstance(target, cst.Subscript) for each in descendants(target))
    bound = [each.value for each in names if isinstance(each, cst.Name)]
    return [*bound, RESULT] if isinstance(node, cst.Return) else bound


def _remark(frame: Frame, node: cst.CSTNode, first: int) -> None:
    """A comment at the end of a line goes with the last statement that came of the line."""
    emitted = frame.w.block
    if isinstance(node, cst.SimpleStatementLine):
        text = "  ".join(comments.within(*node.body, node.trailing_whitespace))
    else:
        text = comments.after_colon(node.body) if isinstance(node, cst.BaseCompoundStatement) else ""
    if text and len(emitted) > first and not (emitted[-1].comment or isinstance(emitted[-1], ir.Comment)):
        emitted[-1] = replace(emitted[-1], comment=text)
    elif text:
        emitted.insert(first, ir.Comment(text))


def _statement(frame: Frame, node: cst.CSTNode, rest: Statements) -> None:
    """`rest` follows an `if` that may return."""
    match node:
        case cst.SimpleStatementLine():
            block(frame, node.body)
        case cst.Assign():
            value = frame.evaluate(node.value)
            for each in node.targets:
                assignments.assign(frame, each.target, value)
        case cst.AnnAssign(value=cst.BaseExpression() as value):
            assignments.assign(frame, node.target, frame.evaluate(value))
        case cst.AugAssign() if not isinstance(node.operator, cst.MatrixMultiplyAssign):
            assignments.assign(frame, node.target, expressions.WALK.augmented(frame, node))
        case cst.Expr(cst.Call(cst.Name(name), args)) if name == KEEP:
            _keep(frame, [arg.value for arg in args])
        case cst.Expr(value=cst.Call() as call) if jump := _JUMPS.get(
            syntax.name_of(frame.reading.resolver, frame.source, call)
        ):
            _jump(frame, jump())
        case cst.Expr(value=cst.Call() as call):
            frame.evaluate(call)
        case cst.Break() | cst.Continue():
            _jump(frame, ir.Break() if isinstance(node, cst.Break) else ir.Continue())
        case cst.Return() if frame.depth:
            _return(frame, node)
        case cst.If() if not rest and roles.have_own_loops(frame, node):
            roles.interleave(frame, node, block)
        case cst.If():
            _if(frame, node, rest)
        case cst.For():
            loops.for_loop(frame, node, lambda suite: block(frame, suite.body))
        case cst.While():
            loops.while_loop(frame, node, partial(block, frame))
        case cst.FunctionDef() if not node.decorators or syntax.is_macro(frame.reading.resolver, frame.source, node):
            frame.variables[node.name.value] = Function(frame.source, node, frame)
        case cst.Assert():
            _assert(frame, node)
        case cst.Raise():
            _fail_to_compile(frame)
        case cst.With() if choice := contexts.as_if(frame, node):
            _if(frame, choice, ())
        case cst.With():
            with contexts.entered(frame, node):
                for _ in ascend.readings(frame, node):
                    block(frame, node.body.body)
        case cst.Pass() | cst.Expr() | cst.AnnAssign() | cst.Import() | cst.ImportFrom():
            pass
        case _:
            raise Unsupported(f"`{frame.source.code(node).split()[0].rstrip(':')}` cannot be translated in a kernel")


def _keep(frame: Frame, names: list[cst.BaseExpression]) -> None:
    """Keeps those of the names that are tensors, buffers, variables or values of the host."""
    kept: list[ir.Expr] = []
    for name in names:
        with contextlib.suppress(Unsupported, Reported):
            match frame.evaluate(name):
                case Tensor() as tensor:
                    kept.append(tensor.array)
                case Buffer() as buffer:
                    kept.append(buffers.whole(frame.w, buffer.storage or buffer))
                case Host() as host if "dtype" in host.wish or is_dtype(meaning_of(host)):
                    kept.append(as_dtype(host))
                case value:
                    kept.append(as_number(value))
    frame.w.emit(ir.Evaluate(build.op("keep", dict.fromkeys(walk.find(tuple(kept), ir.Name)), ir.Static())))


def _if(frame: Frame, node: cst.If, rest: Statements) -> None:
    otherwise: Statements = ()
    if isinstance(node.orelse, cst.If):
        otherwise = [node.orelse]
    elif node.orelse:
        otherwise = node.orelse.body.body
    read_then = partial(block, frame, [*node.body.body, *rest])
    read_else = partial(block, frame, [*otherwise, *rest])
    branches.branch(frame, node, read_then, read_else)


def _return(frame: Frame, node: cst.Return) -> None:
    value = frame.evaluate(node.value) if node.value else static.NONE
    frame.variables[RESULT] = (
        assignments.bound(frame, "result", value) if isinstance(value, Buffer) and not value.name else value
    )


def _jump(frame: Frame, jump: ir.Stmt) -> None:
    w = frame.w
    if len(w.lanes) > w.thread_lanes or frame.is_python:
        raise Unsupported("a jump inside a parallel loop or a plain function cannot be translated")
    if w.mask or w.role:
        raise Unsupported("only some of the threads take this jump", "T109")
    frame.w.emit(jump)


def _assert(frame: Frame, node: cst.Assert) -> None:
    """One that is about a helper's arguments, in terms that the IR lacks, is left out."""
    try:
        test = expressions.condition(frame, node.test)
    except Unsupported:
        return
    if not (frame.depth or isinstance(test, ir.Const) or build.shape_of(test) or frame.w.mask):
        frame.w.emit(
            ir.Evaluate(build.op("static_assert" if static.is_static(test) else "assert", (test,), ir.Static()))
        )
