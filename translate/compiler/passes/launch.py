"""Works out what each kernel's launcher has to know: what is written, and how much a block holds."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def plan_launch(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: replace(kernel, launch=_plan(program, kernel)))


def _plan(program: ir.Program, kernel: ir.Function) -> ir.Launch:
    code = tuple(function.body for function in walk.reachable(program, kernel))
    names = [parameter.name for parameter in kernel.parameters]
    has_dot = bool(walk.ops(code, "dot"))
    changed = written(program, kernel)
    updated = changed & _arrays(program, kernel, _reads)
    return ir.Launch(
        arrays=tuple(name.id for name in names if isinstance(name.type, ir.Array)),
        lists=tuple(name.id for name in names if isinstance(name.type, ir.ArrayList)),
        writes=tuple(name.id for name in names if name.id in changed),
        updates=tuple(name.id for name in names if name.id in updated),
        tile=(kernel.launch and kernel.launch.tile) or _held(program, kernel, has_dot),
        dot=has_dot,
        checks=bool(walk.ops_with(code, "assert")),
        untimed=bool(walk.ops_with(code, "print")) or _waits_for_others(program, kernel),
        hints=_hints(kernel),
        fits=bool(kernel.launch and kernel.launch.fits),
    )


def _hints(kernel: ir.Function) -> tuple[tuple[str, ir.Expr], ...]:
    """The hints that the launcher can work out. The first pipelined loop speaks for the kernel."""
    assert kernel.launch
    loops = [loop for loop in walk.find(kernel.body, ir.For) if walk.find(loop.body, ir.Load)]
    stages = [("stages", loop.stages) for loop in loops if loop.stages]
    resolved = {name: static.resolve(value) for name, value in (*stages[:1], *kernel.launch.hints)}
    return tuple((name, value) for name, value in resolved.items() if known_at_launch(value, kernel))


def with_knob(kernel: ir.Function, name: ir.Name, values: tuple[int, ...]) -> ir.Function:
    """Gives a kernel a constant for its launcher to tune. The first value is the one to take untuned."""
    assert kernel.launch
    launch = replace(kernel.launch, tuned=(*kernel.launch.tuned, (name.id, values)))
    knob = ir.Parameter(name, default=static.const(values[0]))
    return replace(kernel, parameters=(*kernel.parameters, knob), launch=launch)


def written(program: ir.Program, function: ir.Function) -> set[str]:
    """The array parameters that a function may change."""
    return _arrays(program, function, _changes)


def _changes(body: ir.Block) -> list[ir.Access]:
    return [access for access, node in walk.accesses(body) if not isinstance(node, ir.Load)]


def _reads(body: ir.Block) -> list[ir.Access]:
    return [access for access, node in walk.accesses(body) if not isinstance(node, ir.Store)]


def _arrays(program: ir.Program, function: ir.Function, pick: Callable[[ir.Block], list[ir.Access]]) -> set[str]:
    """The array parameters behind the accesses that `pick` takes from a function and its helpers."""
    found: set[str] = set()
    for access in pick(function.body):
        found |= walk.roots(access.array)
    for call in walk.find(function.body, ir.Call):
        for callee in map(program.function, walk.callees(call)):
            arguments = walk.arguments(call, callee)
            for name in _arrays(program, callee, pick):
                found |= walk.roots(arguments[name])
    return found


def _waits_for_others(program: ir.Program, kernel: ir.Function) -> bool:
    """Whether it polls memory that it never changes otherwise. On a copy of that, it would wait for ever."""
    polled = _arrays(program, kernel, _polling_accesses)
    if not polled:
        return False
    rest = walk.map_all_statements(program, lambda statement: [] if _polls(statement) else [statement])
    return not polled <= written(rest, rest.function(kernel.name))


def _polls(loop: ir.Stmt) -> list[ir.Access]:
    """What a loop does nothing but read again and again. One that retries with a new value does not wait."""
    if not isinstance(loop, ir.While) or walk.find(loop, ir.Store):
        return []
    atomics = walk.find(loop, ir.Atomic)
    if any(walk.names(atomic.values) & walk.assigned(loop.body) for atomic in atomics):
        return []
    return [atomic.access for atomic in atomics]


def _polling_accesses(body: ir.Block) -> list[ir.Access]:
    return [access for statement in walk.statements(body) for access in _polls(statement)]


def known_at_launch(expr: ir.Expr, function: ir.Function) -> bool:
    """Whether a resolved size depends on the function's constant parameters alone."""
    constants = {parameter.name.id for parameter in function.parameters if static.is_static(parameter.name)}
    plain = all(isinstance(node.type, ir.Number) for node in walk.find(expr, ir.Expr))
    return plain and walk.names(expr) <= constants


def for_caller(expr: ir.Expr, call: ir.Call, callee: ir.Function) -> ir.Expr:
    """A compile-time expression of the callee's, in terms of this call's arguments."""
    return static.resolve(walk.substitute(expr, walk.arguments(call, callee)))


def _shapes(
    program: ir.Program, function: ir.Function, pick: Callable[[ir.Block], Iterable[ir.Expr]]
) -> list[build.Shape]:
    """The shapes that the launcher can work out, of the values that `pick` takes from a function and its helpers."""
    found = [tuple(map(static.resolve, build.shape_of(value))) for value in pick(function.body)]
    for call in walk.find(function.body, ir.Call):
        for callee in map(program.function, walk.callees(call)):
            for shape in _shapes(program, callee, pick):
                found.append(tuple(for_caller(size, call, callee) for size in shape))
    known = (shape for shape in found if all(known_at_launch(size, function) for size in shape))
    return list(map(static.squeezed, known))


def _held(program: ir.Program, kernel: ir.Function, has_dot: bool) -> ir.Expr:
    """The accumulators of a kernel that multiplies matrices; otherwise its largest tile."""

    def held(body: ir.Block) -> Iterable[ir.Expr]:
        return walk.ops(body, "dot") if has_dot else walk.find(body, ir.Expr)

    shapes = _shapes(program, kernel, held)
    distinct = list({frozenset(Counter(shape).items()): shape for shape in shapes}.values())
    largest = [a for a in distinct if not any(Counter(a) < Counter(b) for b in distinct)]
    sizes = [static.product(shape) for shape in largest] or [static.ONE]
    return reduce(lambda a, b: static.integer("add" if has_dot else "max", a, b), sizes)
