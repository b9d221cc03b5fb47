"""Computes a variable that a loop steps by a fixed amount from the loop's own count. A load that it indexes can then
be issued ahead of its iteration."""

from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def derive_counters(program: ir.Program) -> ir.Program:
    return walk.map_all_statements(program, _derive)


def trips(loop: ir.For, stop: ir.Expr) -> ir.Expr:
    """How many iterations come before the counter reaches `stop`. Not positive if it starts past it."""
    length = stop if loop.start == static.ZERO else build.elementwise("sub", stop, loop.start)
    if loop.start != static.ZERO and not static.is_static(length):  # a stop far below the start would overflow
        length = build.where(build.elementwise("gt", stop, loop.start), length, static.ZERO)
    return length if loop.step == static.ONE else build.elementwise("cdiv", length, loop.step)


def _derive(loop: ir.Stmt) -> list[ir.Stmt]:
    if not isinstance(loop, ir.For) or static.is_static(loop.counter) or not walk.find(loop.body, ir.Load):
        return [loop]
    changed = walk.assigned((loop,))

    def is_invariant(value: ir.Expr) -> bool:
        is_pure = not walk.accesses(value) and not walk.has_effects(value)
        is_index = not build.shape_of(value) and dtypes.always(dtypes.of(value), "int32")
        return is_pure and is_index and not walk.names(value) & changed

    if not all(map(is_invariant, (loop.start, loop.stop, loop.step))) or _moves_counter(loop):
        return [loop]
    for statement in loop.body:
        match statement:
            case ir.Assign(target=ir.Name() as name, value=ir.Op(name="add", args=(old, amount)) as total):
                writers = [each for each in walk.statements(loop.body) if name in walk.targets(each)]
                if (
                    old == name
                    and len(writers) == 1
                    and is_invariant(amount)
                    and dtypes.always(dtypes.of(old), "int32")
                ):
                    return _closed_form(loop, name, total)
    return [loop]


def _moves_counter(loop: ir.For) -> bool:
    """Saying what the counter is a multiple of leaves it as it is."""

    def is_hint(statement: ir.Stmt) -> bool:
        match statement:
            case ir.Assign(value=ir.Op(name="multiple_of", args=(value, *_))):
                return value == loop.counter
        return False

    return loop.counter.id in walk.assigned(tuple(each for each in loop.body if not is_hint(each)))


def _closed_form(loop: ir.For, name: ir.Name, total: ir.Op) -> list[ir.Stmt]:
    """Sets `name` from its first value and the count so far, at the top of each iteration and after the loop."""
    first = replace(name, id=f"first_{name.id}#{loop.location and loop.location.line}")

    def after(count: ir.Expr) -> ir.Assign:
        steps = build.index("mul", count, total.args[1])
        if isinstance(steps, ir.Op) and steps.name == "mul" and not static.is_static(steps):
            steps = replace(steps, options=total.options)  # it wraps where the sum did
        return ir.Assign(name, replace(total, args=(first, steps)))

    passed = loop.counter if loop.start == static.ZERO else build.elementwise("sub", loop.counter, loop.start)
    if loop.step != static.ONE:
        passed = build.elementwise("floordiv", passed, loop.step)
    rest = _derive(replace(loop, body=(after(passed), *loop.body)))
    return [ir.Assign(first, name), *rest, after(build.elementwise("max", trips(loop, loop.stop), static.ZERO))]
