"""Keeps as macros the helpers that work element by element, and writes the others out where they are called.

A helper that loads, multiplies or reduces needs buffers, whose place depends on what its caller does with them.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import effect, is_elementwise
from translate.compiler.passes.inlining import inline_helpers, retype
from translate.compiler.passes.launch import for_caller
from translate.core.diagnostics import refuse

REDUCTIONS = ("sum", "prod", "reduce_max", "reduce_min", "argmax", "argmin", "reduce")
SCANS = ("cumsum", "cumprod", "scan")
_BY_ELEMENT = ("where", "select", "cast", "bitcast", "full", "multiple_of", "tuple", "item", "static_assert")
_ROUNDINGS = ("directed", "cast_directed", "to_tf32", "from_e2m1", "to_e2m1", "from_e8m0", "to_e8m0")


def inline_tile_helpers(program: ir.Program) -> ir.Program:
    macros: set[str] = set()

    def keeps(call: ir.Call) -> bool:
        items = call.type.items if isinstance(call.type, ir.Tuple) else ()
        is_plain = all(isinstance(item, ir.Tile) and not item.shape for item in items)
        return set(walk.callees(call)) <= macros and is_plain and not (items and any(map(build.shape_of, call.args)))

    for function in program.functions:
        is_simple = all(isinstance(p.name.type, ir.Tile) or static.is_static(p.name) for p in function.parameters)
        nodes = list(walk.walk(_without_sizes(function.body)))
        calls_only_macros = all(keeps(node) for node in nodes if isinstance(node, ir.Call))
        returns = any(isinstance(node, ir.Return) and node.value for node in nodes)
        if not function.launch and is_simple and calls_only_macros and returns and all(map(_is_by_element, nodes)):
            macros.add(function.name)
    for function in program.functions:
        for op in walk.ops(function.body, "reduce", "scan"):
            if getattr(op.args[2], "name", "") not in macros:
                raise refuse("T110", "a combining function cannot have loops or read arrays", function.location)
    program = ir.Program(tuple(_name_chosen_dtypes(program, function) for function in program.functions))
    program = inline_helpers(program, keeps, is_heavy)
    return ir.Program(tuple(f if f.launch else _for_one_element(f) for f in program.functions))


def is_heavy(node: ir.Node) -> bool:
    return isinstance(node, ir.Load | ir.Atomic) or buffers.is_op(node, "dot", "exchanged", "take", *REDUCTIONS, *SCANS)


def _without_sizes(body: ir.Block) -> ir.Block:
    """A tile that is filled with one value is that value."""

    def rule(node: Any) -> Any:
        return replace(node, args=(static.pack(()), *node.args[1:])) if buffers.is_op(node, "full") else node

    return walk.rewrite(body, rule)


def _is_by_element(node: ir.Node) -> bool:
    if isinstance(node, ir.Op) and static.is_static(node):
        return effect(node.name) not in ("print", "assert") and node.option("attribute") != "shape"
    if isinstance(node, ir.Op):
        return node.name in (*_BY_ELEMENT, *_ROUNDINGS) or is_elementwise(node.name)
    return not isinstance(node, ir.For | ir.While | ir.Load | ir.Store | ir.Atomic)


def _for_one_element(function: ir.Function) -> ir.Function:
    def rule(node: Any) -> Any:
        is_tile = isinstance(node, ir.Expr) and build.shape_of(node)
        return retype(replace(node, type=ir.Tile(dtypes.of(node))), rule) if is_tile else None

    parameters = tuple(replace(parameter, name=retype(parameter.name, rule)) for parameter in function.parameters)
    return replace(function, parameters=parameters, body=retype(_without_sizes(function.body), rule))


def _name_chosen_dtypes(program: ir.Program, function: ir.Function) -> ir.Function:
    """Says the dtype that a function of the host's choosing returns, since its buffer is made before it is called."""
    facts: dict[ir.Expr, ir.Expr] = {}
    for statement in walk.find(function.body, ir.Assign):
        call = statement.value
        if isinstance(call, ir.Call) and call.targets and isinstance(call.type, ir.Tile):
            dtype = call.type.dtype
            for target in call.targets[1:]:
                chosen = build.op("is", (call.callee, target), ir.Number("bool"))
                dtype = static.choose(chosen, _returned_dtype(call, program.function(target.name)), dtype)
            facts[ir.Op("dtype_of", (statement.target,), ir.DType())] = dtype
    if not facts:
        return function

    def known(node: Any) -> ir.Expr | None:
        return facts.get(node) if isinstance(node, ir.Op) else None

    return replace(function, body=retype(function.body, known))


def _returned_dtype(call: ir.Call, callee: ir.Function) -> ir.Expr:
    def rule(node: Any) -> Any:
        return dtypes.of(node.args[0]) if buffers.is_op(node, "dtype_of") else node

    value = next(each.value for each in walk.find(callee.body, ir.Return) if each.value)
    return walk.rewrite(for_caller(static.resolve(dtypes.of(value)), call, callee), rule)
