"""Inlines macros and helpers."""

import libcst as cst

from translate.compiler.frontends.errors import EndlessRecursion, TooManyLevels, Unsupported
from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.tilelang import assignments, syntax
from translate.compiler.frontends.tilelang.frame import Frame, Reading, Reported
from translate.compiler.frontends.tilelang.statements import RESULT, block
from translate.compiler.frontends.tilelang.values import (
    Function,
    Reference,
    Region,
    Unusable,
    Value,
)
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.core import limits

_MAX_CALL_DEPTH = 48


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
    if isinstance(result := reading.settled(frame.variables.get(RESULT, static.NONE)), Unusable):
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
