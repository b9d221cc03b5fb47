"""Reads statements, and inlines macros and helpers. A problem is noted, and reading goes on."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import libcst as cst

from translate.compiler.frontends.errors import EndlessRecursion, NestTooLarge, TooManyLevels, Unsupported
from translate.compiler.frontends.python import arguments, comments
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.tilelang import assignments, branches, buffers, expressions, loops, syntax
from translate.compiler.frontends.tilelang.frame import Frame, Reading, Reported
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Function,
    Host,
    Reference,
    Region,
    Tensor,
    Unusable,
    Value,
    as_dtype,
    as_number,
    is_dtype,
    meaning_of,
)
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import KEEP
from translate.core import limits
from translate.core.diagnostics import Diagnostic

_MAX_CALL_DEPTH = 48
RESULT = "<result>"
_JUMPS = {"T.loop_break": ir.Break, "T.break_loop": ir.Break, "T.continue_loop": ir.Continue}
Statements = Sequence[cst.BaseStatement | cst.BaseSmallStatement]


def block(frame: Frame, statements: Statements) -> None:
    for position, node in enumerate(statements):
        frame.w.location = location = frame.source.location(node)
        if not frame.is_python:
            for line in comments.own_lines(getattr(node, "leading_lines", ())):
                frame.w.emit(line)
        first = len(frame.w.block)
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
        case cst.If():
            _if(frame, node, rest)
        case cst.For():
            loops.for_loop(frame, node, lambda suite: block(frame, suite.body))
        case cst.While():
            loops.while_loop(frame, node, lambda: block(frame, node.body.body))
        case cst.FunctionDef() if not node.decorators or syntax.is_macro(frame.reading.resolver, frame.source, node):
            frame.variables[node.name.value] = Function(frame.source, node, frame)
        case cst.Assert():
            _assert(frame, node)
        case cst.Raise():
            _fail_to_compile(frame)
        case cst.With():
            frame.evaluate(node.items[0].item)
            raise Unsupported("a `with` inside a kernel cannot be translated")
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
                    kept.append(buffer.private or buffers.whole(frame.w, buffer))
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
    if frame.w.mask or frame.w.lanes or frame.is_python:
        raise Unsupported("a jump inside a parallel loop or a plain function cannot be translated")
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


def inline(caller: Frame, function: Function, args: list[Value], keywords: dict[str, Value]) -> Value:
    reading, source, node = caller.reading, function.source, function.node
    is_macro = syntax.is_macro(reading.resolver, source, node)
    if getattr(node, "decorators", ()) and not is_macro:
        raise Unsupported("a decorated function cannot be inlined")
    if caller.depth >= _MAX_CALL_DEPTH:
        raise EndlessRecursion(f"helpers call each other more than {_MAX_CALL_DEPTH} deep")
    frame = Frame(
        reading,
        source,
        outer=function.outer,
        on_host=caller.on_host,
        is_loose=caller.is_loose,
        is_python=not is_macro,
        depth=caller.depth + 1,
    )
    frame.variables = _bind_parameters(frame, node.params, args, keywords)
    reading.inlined.add(node)
    if isinstance(node, cst.Lambda):
        return frame.evaluate(node.body)
    location, switches = caller.w.location, len(caller.w.parameters.switches)
    _count_recursion(reading, node, switches)
    reading.calls.append((node, switches))
    try:
        block(frame, node.body.body)
    finally:
        reading.calls.pop()
        caller.w.location = location
    if isinstance(result := frame.variables.get(RESULT, static.NONE), Unusable):
        raise result.reason or Reported
    return result


def _count_recursion(reading: Reading, node: cst.FunctionDef, switches: int) -> None:
    """Literal arguments end a recursion as it is inlined. One that a parameter ends has a switch at each level."""
    earlier = [count for each, count in reading.calls if each is node]
    if not earlier:
        return
    reading.recursions += 1
    if reading.recursions > limits.LOOP_COPIES:
        raise EndlessRecursion(f"`{node.name.value}` calls itself more than {limits.LOOP_COPIES} times")
    if len({*earlier, switches}) > limits.RECURSION_COPIES:
        raise TooManyLevels(node.name.value)


def _bind_parameters(
    frame: Frame, params: cst.Parameters, args: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    binding = arguments.bind(params, args, keywords)
    variables: dict[str, Value] = {}
    left_over = binding.extra_args
    if isinstance(params.star_arg, cst.Param):
        variables[params.star_arg.name.value] = binding.extra_args
        left_over = ()
    for parameter in arguments.named_parameters(params):
        name = parameter.name.value
        if name in binding.values:
            value = binding.values[name]
        elif parameter.default:
            value = frame.evaluate(parameter.default)
        else:
            raise Unsupported(f"this call gives no value for `{name}`", "T104")
        variables[name] = _parameter_value(frame, parameter, value)
    if left_over or binding.extra_keywords:
        raise Unsupported("this call has more arguments than the function takes", "T104")
    return variables


def _parameter_value(frame: Frame, parameter: cst.Param, value: Value) -> Value:
    annotation = ""
    if parameter.annotation:
        annotation = syntax.name_of(frame.reading.resolver, frame.source, parameter.annotation.annotation)
    if annotation in ("T.Ref", "T.Var"):
        return Reference(value) if isinstance(value, Region) and value.is_element else value
    is_lazy = frame.is_python and not isinstance(value, ir.Expr)
    return value if is_lazy else assignments.bound(frame, parameter.name.value, value)
