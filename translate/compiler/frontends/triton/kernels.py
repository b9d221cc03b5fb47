"""Reads Triton's kernels, and tidies what reading them part by part leaves behind."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import libcst as cst

from translate.compiler.frontends.python.evaluator.builtin_calls import requirement
from translate.compiler.frontends.python.evaluator.kernels import Evaluator
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.triton.dialect import Triton
from translate.compiler.frontends.triton.reinterpreting import pass_views
from translate.compiler.ir import build, renaming, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer


class KernelReader(Evaluator):
    def __init__(
        self, resolver: Resolver, kernels: Iterable[cst.FunctionDef], imports_relatively: bool, keeps_language: bool
    ) -> None:
        super().__init__(Triton(resolver, keeps_language), resolver, kernels, imports_relatively)

    def program(self) -> ir.Program:
        program = walk.map_all_statements(pass_views(super().program()), _plain_statement)
        program = walk.map_bodies(program, _with_own_counters)
        program = _without_unused_flags(walk.map_bodies(program, _with_steps_checked))
        return ir.Program(tuple(map(_with_source_names, program.functions)))


def _plain_statement(statement: ir.Stmt) -> list[ir.Stmt]:
    if isinstance(statement, ir.For):
        statement = replace(statement, body=walk.rewrite(statement.body, partial(_without_hint, statement.counter)))
    match statement:
        case ir.Assign(value=ir.Op(name="select", args=(test, then, otherwise))) if static.NONE in (then, otherwise):
            if isinstance(statement.target.type, ir.Tile):  # a variable that would hold None gets no value
                test, value = (test, then) if otherwise == static.NONE else (build.negate(test), otherwise)
                return [ir.If(test, (replace(statement, value=value),), location=statement.location)]
        case ir.For(start=static.ZERO, stop=ir.Op(name="trunc_div", args=(ir.Op(name="add", args=(size, less)), step))):
            # `tl.cdiv` rounds a negative size otherwise, and the loop is then empty either way.
            if static.is_static(step) and less == static.integer("sub", step, static.ONE):
                return [replace(statement, stop=build.elementwise("cdiv", size, step))]
    return [statement]


def _without_hint(counter: ir.Name, node: Any) -> Any:
    """A promise about a loop's counter has no op to stay on in Triton, so a kernel can break it unharmed."""
    return counter if isinstance(node, ir.Op) and node.name == "multiple_of" and node.args[0] == counter else node


def _with_own_counters(function: ir.Function) -> ir.Block:
    """A counter may have the name of another variable, which a target would take for one of two dtypes."""
    namer = Namer.of(function)
    bound = [each.name for each in function.parameters]
    bound += [name for statement in walk.statements(function.body) for name in walk.targets(statement)]

    def renamed(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For) or static.is_static(loop.counter):
            return [loop]
        if all(name.type == loop.counter.type for name in bound if name == loop.counter):
            return [loop]
        own = replace(loop.counter, id=namer.fresh(loop.counter.id))

        def rule(node: Any) -> Any:
            return replace(node, id=own.id) if node == loop.counter else node

        return [replace(loop, counter=own, body=walk.rewrite(loop.body, rule))]

    return walk.map_statements(function.body, renamed)


def _with_steps_checked(function: ir.Function) -> ir.Block:
    """A loop was read as counting up unless its step is spelled with a minus. A tile's size shows that it does."""
    sizes = {static.resolve(size) for each in walk.find(function.body, ir.Expr) for size in build.shape_of(each)}

    def is_positive(step: ir.Expr) -> bool:
        if isinstance(step, ir.Op) and step.name == "mul":
            return all(map(is_positive, step.args))
        return step.value > 0 if isinstance(step, ir.Const) else step in sizes

    def checked(statement: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(statement, ir.For) or static.is_static(statement.counter):
            return [statement]
        if not static.is_static(statement.step) or is_positive(static.resolve(statement.step)):
            return [statement]
        test = static.integer("gt", statement.step, static.ZERO)
        return [requirement(test, "the loop was translated for a step of the other sign"), statement]

    return walk.map_statements(function.body, checked)


def _without_unused_flags(program: ir.Program) -> ir.Program:
    """Drops the parameters that the source does not have, where nothing reads them. Helpers come first."""
    kept: dict[str, list[bool]] = {}

    def shorten(node: Any) -> Any:
        if not (isinstance(node, ir.Call) and isinstance(node.callee, ir.FunctionRef)):
            return node
        return replace(node, args=tuple(itertools.compress(node.args, kept[node.callee.name])))

    functions = []
    for function in program.functions:
        body = walk.rewrite(function.body, shorten)
        types = tuple(size for each in walk.find(body, ir.Expr) for size in build.shape_of(each))
        used = walk.names((body, types))
        kept[function.name] = [each.name.id in used or not _is_added(each) for each in function.parameters]
        parameters = tuple(itertools.compress(function.parameters, kept[function.name]))
        functions.append(replace(function, parameters=parameters, body=body))
    return ir.Program(tuple(functions))


def _is_added(parameter: ir.Parameter) -> bool:
    is_flag = parameter.name.type == ir.Number("bool") and parameter.name.id.rstrip("_").endswith("_is_none")
    return bool(parameter.computed) or (is_flag and not parameter.known_as and not parameter.captured)


def _with_source_names(function: ir.Function) -> ir.Function:
    """An array takes its pointer's name, unless the source also gives that to another variable."""
    taken = set(renaming.variables(function))
    arrays = [each.name.id for each in function.parameters if isinstance(each.name.type, ir.Array)]
    names = {name: name.rstrip("_").removesuffix("_memory") for name in arrays}
    return renaming.renamed(function, {old: new for old, new in names.items() if new not in taken})
