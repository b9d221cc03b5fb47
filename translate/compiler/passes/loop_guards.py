"""Ends a loop early where an `if` would skip its last iterations. A load under an `if` cannot be prefetched."""

from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.statements import comment_of


def fold_loop_guards(program: ir.Program) -> ir.Program:
    def fold(function: ir.Function) -> ir.Block:
        return walk.map_statements(function.body, lambda statement: _fold(function, statement))

    return walk.map_bodies(program, fold)


def _is_index(value: ir.Expr) -> bool:
    return not build.shape_of(value) and dtypes.always(dtypes.of(value), "int32")


def _fold(function: ir.Function, loop: ir.Stmt) -> list[ir.Stmt]:
    """The pattern is `for i in range(n): row = base + i; if row < limit: ...`, with nothing else in the loop."""
    if not isinstance(loop, ir.For) or static.is_static(loop.counter) or loop.start != static.ZERO:
        return [loop]
    match [each for each in loop.body if not isinstance(each, ir.Comment)]:
        case [
            ir.Assign(target=ir.Name() as row, value=ir.Op(name="add", args=terms)),
            ir.If(condition=ir.Op(name="lt", args=(tested, limit)), otherwise=()) as guard,
        ] if tested == row and loop.counter in terms:
            base = terms[1] if terms[0] == loop.counter else terms[0]
        case _:
            return [loop]
    is_invariant = not walk.names((base, limit)) & walk.assigned((loop,))
    is_pure = not walk.accesses((base, limit, loop.stop)) and not walk.has_effects((base, limit, loop.stop))
    bindings = [each for each in walk.statements(function.body) if row in walk.targets(each)]
    is_local = len(bindings) == 1 and all(parameter.name != row for parameter in function.parameters)
    if not (is_invariant and is_pure and is_local and all(map(_is_index, (base, limit, loop.stop)))):
        return [loop]
    inside = (*comment_of(guard), *guard.then)
    position = next(at for at, statement in enumerate(loop.body) if statement is guard)
    body = (*loop.body[:position], *inside, *loop.body[position + 1 :])
    return _counted_up_to(limit, base, row, replace(loop, body=body), Namer.of(function))


def _counted_up_to(limit: ir.Expr, base: ir.Expr, row: ir.Name, loop: ir.For, namer: Namer) -> list[ir.Stmt]:
    """A row that wrapped would pass the test again, so an assertion rules that out."""
    base = build.as_tile(base)
    end = ir.Name(namer.fresh(f"{row.id}_end"), ir.Tile(dtypes.INT32))
    exact_end = build.elementwise("add", build.cast(base, dtypes.INT64), loop.stop)
    message = static.const(f"{row.id} overflows")
    check = build.op("assert", (build.elementwise("eq", end, exact_end), message), ir.Static())
    last = build.elementwise("min", build.elementwise("max", limit, base), end)
    return [
        ir.Assign(end, build.elementwise("add", base, loop.stop), location=loop.location),
        ir.Evaluate(check, location=loop.location),
        replace(loop, stop=build.elementwise("sub", last, base)),
    ]
