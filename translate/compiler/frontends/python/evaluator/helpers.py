"""Calls the user's own functions. A helper stays a function, unless its result is known at compile time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import arguments
from translate.compiler.frontends.python.evaluator import alternatives, calls, lookup, merging, records
from translate.compiler.frontends.python.evaluator.absence import MaybeNone
from translate.compiler.frontends.python.evaluator.context import Variant
from translate.compiler.frontends.python.evaluator.expressions import evaluate
from translate.compiler.frontends.python.evaluator.frame import Frame, Inferred
from translate.compiler.frontends.python.evaluator.operands import as_expression, as_items
from translate.compiler.frontends.python.evaluator.parameters import declared_parameters
from translate.compiler.frontends.python.evaluator.signature import Signature
from translate.compiler.frontends.python.evaluator.values import Closure, HostValue, Record, Value, definition_of
from translate.compiler.frontends.python.evaluator.variants import variant_for
from translate.compiler.frontends.python.function_flow import possible_functions
from translate.compiler.frontends.python.names import Computed, Definition, Symbol
from translate.compiler.frontends.python.variables import assignment_counts, mentioned_in
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def call(
    frame: Frame, callee: Definition | Closure | HostValue, args: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    if isinstance(callee, HostValue):
        if frame.dialect.reads_alternatives and (defined := alternatives.of(frame, callee)):
            return alternatives.call(frame, defined, lambda function: calls.call(frame, function, args, keywords))
        if symbol := _library_symbol(frame, callee):
            return calls.call(frame, symbol, args, keywords)
        return _call_chosen_by_host(frame, callee, args, keywords)
    signature, variant = variant_for(frame, callee, bind_parameters(frame, callee, args, keywords))
    captured = []
    for parameter in variant.function.parameters:
        if parameter.captured:
            name = frame.add_capture(parameter)
            signature.stands_for(parameter.name, name)
            captured.append(name)
    if _is_compile_time(variant):
        frame.context.folded.add(definition_of(callee).node)
        return _folded_result(signature, variant)
    if _is_shaped_by_none(variant) and any(isinstance(each, MaybeNone) for each in (*args, *keywords.values())):
        given = {name: _required(frame, value) for name, value in keywords.items()}
        return call(frame, callee, [_required(frame, arg) for arg in args], given)
    kind = signature.type_for_caller(_result_type(variant))
    result = ir.Call(ir.FunctionRef(variant.function.name), (*signature.arguments, *captured), kind)
    return _with_records(frame, callee, signature, variant, result) if variant.results else result


def _is_shaped_by_none(variant: Variant) -> bool:
    """Whether its results differ in number. One call takes only one of them."""
    kinds = [value.type for _, value in variant.returns if value]
    return len({len(kind.items) if isinstance(kind, ir.Tuple) else 0 for kind in kinds}) > 1


def _required(frame: Frame, value: Value) -> Value:
    if not isinstance(value, MaybeNone):
        return value
    frame.require(build.negate(value.is_none), "this call was translated for arguments that are not None")
    return value.value


def _with_records(
    frame: Frame, callee: Definition | Closure, signature: Signature, variant: Variant, call: ir.Call
) -> Value:
    """A helper that only chooses among records of scalars needs no call, and its constants stay constants."""
    if len(variant.results) < len(variant.returns):
        raise Unsupported("the helper returns values of different types", "T104")
    body = variant.function.body
    only_chooses = all(isinstance(each, ir.If | ir.Return | ir.Comment) for each in walk.statements(body))
    has_tiles = any(map(build.shape_of, walk.find(body, ir.Expr)))
    if only_chooses and not has_tiles and _is_decided_early(body) and not walk.find(body, ir.Load):
        frame.context.folded.add(definition_of(callee).node)
        results = [_for_caller(signature, each) for each in variant.results]
    else:
        name = variant.function.name.partition("#")[0].strip("_")
        items = as_items(merging.items_of(frame.hoist(f"{name}_result", call)))
        results = [records.unpacked(each, list(items), signature.for_caller) for each in variant.results]
    result = results[-1]
    for (test, _), here in zip(variant.returns[-2::-1], results[-2::-1], strict=True):
        if here != result:
            if test is None:
                raise Unsupported("a run-time condition cannot choose the memory of a helper's result")
            result = merging.select(signature.for_caller(test), here, result)
    return result


def _for_caller(signature: Signature, value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(_for_caller(signature, item) for item in value)
    if isinstance(value, Record):
        return value.with_parts({word: signature.for_caller(part) for word, part in value.parts.items()})
    return signature.for_caller(as_expression(value))


def _library_symbol(frame: Frame, callee: HostValue) -> Symbol | None:
    """For a function that the program picks under its usual name, such as one of a library for its card."""
    node = callee.node
    meaning = frame.context.resolver.meaning(frame.source, node) if callee.home is frame else None
    spelled = meaning.node if isinstance(meaning, Computed) else node
    name = spelled.attr.value if isinstance(spelled, cst.Attribute) else callee.path
    is_found_here = callee.home is frame and possible_functions(frame.source, node)
    symbol = None if is_found_here else frame.dialect.library_symbol(name)
    if symbol:
        package = symbol.path.partition(".")[0]
        frame.uses.assume(callee.path, callee.text, name)
        frame.uses.assume(f"the package of {callee.path}", f'{callee.text}.__module__.partition(".")[0]', repr(package))
    return symbol


def _call_chosen_by_host(frame: Frame, callee: HostValue, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
    """Reads every function of the file that host code may have handed over."""
    candidates = possible_functions(frame.source, callee.node)
    if not candidates or keywords:
        raise Unsupported(f"this file does not show which functions `{callee.path}` can be, called by position")
    targets = []
    kinds = []
    for candidate in candidates:
        values = bind_parameters(frame, candidate, args, {})
        signature, variant = variant_for(frame, candidate, values, given=len(args))
        captures = any(parameter.captured for parameter in variant.function.parameters)
        if captures or len(signature.arguments) < len(values):
            raise Unsupported(f"`{callee.path}` is chosen by the host, so it can take tiles and numbers alone")
        frame.context.chosen_by_host.add(variant.function.origin)
        targets.append(ir.FunctionRef(variant.function.name))
        kinds.append(signature.type_for_caller(_result_type(variant)))
    function = callee.captured(ir.Static())
    result = ir.Call(function, tuple(map(as_expression, args)), kinds[0], tuple(targets))
    if all(kind == kinds[0] for kind in kinds):
        return result

    # The result's dtype depends on the choice, so it is read from the variable that holds the result.
    tiles = [kind for kind in kinds if isinstance(kind, ir.Tile)]
    if len(tiles) < len(kinds) or not all(static.same_shape(tile.shape, tiles[0].shape) for tile in tiles):
        raise Unsupported(f"the functions that `{callee.path}` can be return different shapes")
    choices = tuple(name for name in dtypes.ALL if any(dtypes.may_be(tile.dtype, name) for tile in tiles))
    variable = frame.hoist("result", result)
    return replace(variable, type=ir.Tile(dtypes.symbol(variable, choices), tiles[0].shape))


def bind_parameters(
    frame: Frame, callee: Definition | Closure, args: Sequence[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    """The callee's parameters with their values, then the variables that it sees of an enclosing function."""
    node = definition_of(callee).node
    declared = declared_parameters(node)
    binding = arguments.bind(node.params, args, keywords)
    if len(args) > len(declared) or binding.extra_keywords:
        raise Unsupported("the arguments do not fit the function's parameters", "T104")
    values: dict[str, Value] = {}
    for parameter in declared:
        name = parameter.name.value
        if name in binding.values:
            values[name] = binding.values[name]
        elif parameter.default is not None:
            values[name] = _default(frame, callee, parameter.default)
        else:
            raise Unsupported(f"the argument `{name}` is missing", "T104")
    if isinstance(callee, Closure):
        values |= _free_variables(frame, callee, values.keys())
    return values


def _free_variables(frame: Frame, closure: Closure, parameters: Iterable[str]) -> dict[str, Value]:
    source, node = closure.definition.source, closure.definition.node
    own = {*parameters, *assignment_counts(node.body)}
    free = [name for name in mentioned_in(source, node) if name not in own and name in closure.home.env]
    if free and closure.home is not frame:
        raise Unsupported(f"a function that uses `{free[0]}` from around it cannot be passed to a helper")
    return {name: lookup.local(frame, name) for name in free}


def _default(frame: Frame, callee: Definition | Closure, node: cst.BaseExpression) -> Value:
    """A default is evaluated where its function is defined."""
    if isinstance(callee, Closure):
        return evaluate(callee.home, node)
    outside = Frame(frame.context, frame.helper_calls, callee, "", Inferred())
    outside.assignments.clear()
    outside.is_default = True
    value = evaluate(outside, node)
    if isinstance(value, HostValue):
        raise Unsupported(f"the default `{value.path}` is known only when the program runs; pass it")
    frame.uses.add(outside.uses)
    captured = {each.name.id: frame.add_capture(each) for each in outside.captures.values()}
    value = walk.substitute(value, captured)
    return static.resolve(value) if isinstance(value, ir.Expr) else value


def _is_compile_time(variant: Variant) -> bool:
    """Whether the helper does nothing but give a compile-time result."""
    results = [value for _, value in variant.returns if value]
    if not results or variant.results or not all(map(static.is_static, results)):
        return False
    return _is_decided_early(variant.function.body)


def _is_decided_early(body: ir.Block) -> bool:
    """Whether it has no effects, and branches only at compile time."""
    tests = [statement.condition for statement in walk.find(body, ir.If)]
    return not walk.has_effects(body) and all(map(static.is_static, tests))


def _folded_result(signature: Signature, variant: Variant) -> Value:
    result: Value | None = None
    for test, value in reversed(variant.returns):
        assert value is not None
        here = _unpacked(signature.for_caller(value))
        if result is not None and test is not None:
            here = merging.select(signature.for_caller(test), here, result)
        result = here
    assert result is not None
    return result


def _unpacked(value: ir.Expr) -> Value:
    if isinstance(value, ir.Op) and value.name == "tuple":
        return tuple(map(_unpacked, value.args))
    return value


def _result_type(variant: Variant) -> ir.Type:
    result: ir.Type | None = None
    for test, value in reversed(variant.returns):
        if value is None:
            continue
        kind = merging.run_time_type(value)
        result = kind if result is None else merging.join_types(test, kind, result)
        if result is None:
            raise Unsupported("the helper returns values of different types", "T104")
    return result or ir.Static()
