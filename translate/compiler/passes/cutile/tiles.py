"""Gives the boxes of a kernel that takes pointers two forms, tile accesses and gathers, which the launcher times.

Tile accesses can use TMA, which large products gain by. They are defined only for a box that starts inside its array,
and for strides that are not negative. A kernel with no product tests that at each access. Beside a product tests are
dear, so only what is not proved is tested: by the launcher, ahead of a loop, or else at the access. A test inside such
a loop would keep its loads from running ahead.
"""

from dataclasses import fields, replace
from typing import Any

from translate.compiler.analysis.integers import IntegerFacts, rewrite_with_integers
from translate.compiler.analysis.intervals import POSITIVE
from translate.compiler.analysis.sources import sources
from translate.compiler.ir import build, host_code, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.cutile.specializing import on_host
from translate.compiler.passes.cutile.versions import FLAG, StridedView
from translate.compiler.passes.flattening import is_strided, parts_of
from translate.compiler.passes.launch import with_knob
from translate.compiler.passes.raising import raise_where
from translate.compiler.passes.raising.layouts import Layout

TILES = Choice("tiles", (TIMED, False, True), default=TIMED)


def raise_tiles(program: ir.Program) -> ir.Program:
    with_dot = beside_products(program)

    def suits(function: ir.Function, layout: Layout) -> bool:
        is_plain = all(min(part.terms.values(), default=0) >= 0 for part in (layout.offset, *layout.strides))
        if function.name in with_dot:  # TMA needs a descriptor for each array, which a vector is not worth
            return is_plain and len(layout.axes) > 1 and layout.is_steady
        return is_plain and all(axis.first is None for axis in layout.axes)

    return raise_where(program, suits)


def beside_products(program: ir.Program) -> set[str]:
    """The functions of the kernels that have one."""
    groups = (walk.reachable(program, kernel) for kernel in program.kernels)
    return {each.name for group in groups if any(walk.ops(f.body, "dot") for f in group) for each in group}


def prove_tiles(program: ir.Program, context: Context) -> ir.Program:
    """Says of each box whether it can be a tile without a test, and adds the constant that makes it one."""
    users = {each.name for each in program.functions if any(map(_has_boxes, walk.reachable(program, each)))}
    if not users:
        return program
    taken = {name for function in program.functions for name in Namer.of(function).taken}
    knob = ir.Name(Namer(taken).fresh("USE_TILES"), FLAG)
    with_dot = beside_products(program)
    proving = (kernel for kernel in program.kernels if any(f.name in with_dot for f in walk.reachable(program, kernel)))
    guarded = {kernel.name: _stride_parameters(program, kernel) for kernel in proving}

    def passed_on(node: Any) -> Any:
        is_user = isinstance(node, ir.Call) and getattr(node.callee, "name", "") in users
        return replace(node, args=(*node.args, knob)) if is_user else node

    functions = walk.rewrite_program(_with_proofs(program, guarded, knob), passed_on).functions
    return ir.Program(
        tuple(_with_switch(f, knob, guarded.get(f.name, []), context) if f.name in users else f for f in functions)
    )


def _has_boxes(function: ir.Function) -> bool:
    return bool(walk.ops(function.body, "strided"))


def _stride_parameters(program: ir.Program, kernel: ir.Function) -> list[ir.Parameter]:
    """The run-time strides' own. The support code tests a constant stride itself."""

    def at_run_time(body: ir.Block) -> tuple[ir.Expr, ...]:
        strides = (each for array in walk.ops(body, "strided") for each in parts_of(array)[3])
        return tuple(each for each in strides if not static.is_static(each))

    names = sources(program, kernel, at_run_time)
    numbers = (each for each in kernel.parameters if each.name.id in names and not each.captured)
    return [each for each in numbers if each.name.type == ir.Number("int") or isinstance(each.name.type, ir.Tile)]


def _with_proofs(program: ir.Program, guarded: dict[str, list[ir.Parameter]], knob: ir.Name) -> ir.Program:
    """They hold once the launcher has found those parameters positive."""

    def proved(statement: ir.Stmt, facts: IntegerFacts) -> ir.Stmt:
        facts = replace(facts, indices_fit=True)  # as in any address

        def rule(node: Any) -> Any:
            if not (isinstance(node, ir.View) and is_strided(node.array)):
                return node
            _, _, shape, strides = parts_of(node.array)
            is_inside = all(static.is_static(node.offsets[at]) and static.is_static(shape[at]) for at in node.may_miss)
            is_sure = is_inside and all(static.is_static(each) or facts.of(each) in POSITIVE for each in strides)
            return StridedView(
                **{each.name: getattr(node, each.name) for each in fields(node)}, is_sure=is_sure, flag=knob
            )

        return walk.rewrite(statement, rule)

    known = {name: {each.name.id: POSITIVE for each in parameters} for name, parameters in guarded.items()}
    return rewrite_with_integers(program, proved, known)


def _with_switch(function: ir.Function, knob: ir.Name, guarded: list[ir.Parameter], context: Context) -> ir.Function:
    if not function.launch:
        return walk.with_parameters(function, [knob])
    if guarded:
        flag = ir.Name(Namer.of(function).fresh("STRIDES_ARE_POSITIVE"), FLAG)
        test = ir.Parameter(flag, computed=f"{host_code.use('are_positive')}({', '.join(map(on_host, guarded))})")
        narrowed = ir.Assign(knob, build.elementwise("logical_and", knob, flag))
        function = replace(function, parameters=(*function.parameters, test), body=(narrowed, *function.body))
    choice = context.choose(TILES, function.name)
    return with_knob(function, knob, (False, True) if choice == TIMED else (choice,))
