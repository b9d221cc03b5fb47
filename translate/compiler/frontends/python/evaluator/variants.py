"""Reads a helper once for each signature that it is called with."""

from functools import partial

import libcst as cst

from translate.compiler.frontends.errors import EndlessRecursion, TooManyLevels, Unsupported
from translate.compiler.frontends.python.evaluator.context import Variant
from translate.compiler.frontends.python.evaluator.frame import Frame, Inferred, Located
from translate.compiler.frontends.python.evaluator.functions import read_function
from translate.compiler.frontends.python.evaluator.operands import NeedsLiteral, WrongKind, wrong_kind
from translate.compiler.frontends.python.evaluator.parameters import parameter_comments
from translate.compiler.frontends.python.evaluator.signature import Signature
from translate.compiler.frontends.python.evaluator.values import Closure, Value, definition_of
from translate.compiler.frontends.python.names import Definition
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.core import limits

_MAX_CALL_DEPTH = 24


def variant_for(
    frame: Frame, callee: Definition | Closure, values: dict[str, Value], given: int | None = None
) -> tuple[Signature, Variant]:
    """Leaves the helper's compile-time arguments open if it can, and otherwise reads it for their values.

    Parameters past the first `given` keep their values as defaults, for a caller that cannot pass them.
    """
    context = frame.context
    if len(context.call_stack) >= _MAX_CALL_DEPTH:
        raise EndlessRecursion(f"helpers call each other more than {_MAX_CALL_DEPTH} deep")
    may_retry = context.may_retry
    is_recursive = any(node is definition_of(callee).node for node, _ in context.call_stack)
    if is_recursive and may_retry:
        raise NeedsLiteral("literal arguments may end this recursion")
    try:
        if not is_recursive:
            context.may_retry = True
            try:
                return _specialise(frame, callee, values, given, literals=False)
            except Located as error:
                if not isinstance(error.cause, NeedsLiteral):
                    raise
            context.may_retry = may_retry
        return _specialise(frame, callee, values, given, literals=True)
    except WrongKind as error:
        raise _for_caller(error, values) from None
    finally:
        context.may_retry = may_retry


def _for_caller(error: WrongKind, values: dict[str, Value]) -> Exception:
    """What the helper found out about one of its parameters holds for the caller's argument."""
    if error.parameter not in values:
        return Unsupported(f"`{error.parameter}` is not a dtype", "T104")
    argument = values[error.parameter]
    if isinstance(argument, ir.Name) and isinstance(argument.type, ir.Number | ir.ArrayList):
        return WrongKind(argument.id, error.kind)
    return wrong_kind(argument, error.kind, f"a {error.kind} for `{error.parameter}`")


def _specialise(
    frame: Frame, callee: Definition | Closure, values: dict[str, Value], given: int | None, literals: bool
) -> tuple[Signature, Variant]:
    context, definition = frame.context, definition_of(callee)
    node, name = definition.node, _name_of(frame, callee)
    signature = Signature(node, values, literals)
    call_key = f"{given} {signature.key}"

    # A recursion that no literal ends gets a copy of the helper for each level.
    stack = [*context.call_stack, (node, call_key)]
    level = len(stack) - len(set(stack))
    if level > limits.RECURSION_COPIES:
        raise TooManyLevels(name)

    key = node, f"{level} {call_key}"
    context.helpers.add(node)
    # A variant that takes more dtypes serves this call too.
    for known, variant in context.variants.items():
        if known[0] is node and key not in context.variants:
            wider = Signature(node, values, literals, variant.function.parameters)
            if known[1] == f"{level} {given} {wider.key}":
                signature, key = wider, (node, known[1])
    if key not in context.variants:
        new_frame = partial(Frame, context, frame.helper_calls, definition, name, Inferred())
        context.call_stack.append((node, call_key))
        try:
            context.variants[key] = read_function(new_frame, partial(_enter, signature, given))
        finally:
            context.call_stack.pop()
        context.functions.append(context.variants[key].function)
    variant = context.variants[key]
    frame.uses.add(variant.uses)
    return signature, variant


def _enter(signature: Signature, given: int | None, frame: Frame) -> list[ir.Parameter]:
    frame.env = dict(signature.env)
    frame.output = list(signature.prologue)
    remarks = parameter_comments(frame.node)
    declared = []
    for position, (name, argument) in enumerate(zip(signature.parameters, signature.arguments, strict=True)):
        has_default = given is not None and position >= given and static.literal(argument) is not None
        default = static.resolve(argument) if has_default else None
        declared.append(ir.Parameter(name, remarks.get(name.id, ""), default))
    return declared


def _name_of(frame: Frame, callee: Definition | Closure) -> str:
    node = definition_of(callee).node
    if isinstance(node, cst.FunctionDef):
        return node.name.value
    if isinstance(callee, Closure) and callee.name:
        return callee.name
    return f"{frame.name}_function"
