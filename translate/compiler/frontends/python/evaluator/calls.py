"""Calls a value: a library's function, a method, a dtype, or one of the user's own functions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.python.evaluator import support_code
from translate.compiler.frontends.python.evaluator.dialect import Caller, LibraryFunction, RepeatsOperands
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.frontends.python.evaluator.operands import as_dtype, as_operand
from translate.compiler.frontends.python.evaluator.values import Closure, HostValue, Method, Value, describe, has_type
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def call(frame: Frame, callee: Value, args: Sequence[Value], keywords: dict[str, Value]) -> Any:
    """Gives a value or a store."""
    ours = support_code.meaning(callee, frame.dialect.support) if isinstance(callee, Definition) else None
    if isinstance(callee, Definition | Closure | HostValue) and not ours:
        return frame.helper_calls.call(frame, callee, args, keywords)
    name, handler = ours or _library_function(frame, callee)
    if isinstance(callee, Method):
        args = (callee.owner, *args)
    if problem := arguments.mismatch(handler, args, keywords):
        raise Unsupported(f"wrong arguments for `{name}`: {problem}", "T104")
    if isinstance(handler, RepeatsOperands):
        args = [_once(frame, arg) for arg in args]
        keywords = {keyword: _once(frame, value) for keyword, value in keywords.items()}
    return handler(*args, **keywords)


def _once(frame: Frame, value: Value) -> Value:
    """A variable for an operand that is too much to write twice."""
    if not isinstance(value, ir.Expr) or static.is_static(value) or isinstance(value, ir.Name):
        return value
    return frame.hoist("operand", value) if walk.has_effects(value) or not frame.lazy else value


def _library_function(frame: Frame, callee: Value) -> LibraryFunction:
    if isinstance(callee, Method):
        return LibraryFunction(callee.name, frame.dialect.methods(callee.owner)[callee.name])
    if has_type(callee, ir.DType):
        return LibraryFunction("a dtype", lambda value, /: build.cast(as_operand(value), as_dtype(callee)))
    if not isinstance(callee, Symbol):
        raise Unsupported(f"{describe(callee)} cannot be called", "T104")
    function = frame.dialect.library_function(
        callee, Caller(partial(frame.helper_calls.combiner, frame), frame.add_capture, frame.require)
    )
    if function is None:
        raise Unsupported(f"`{callee.path.removeprefix('builtins.')}` cannot be called here")
    return function
