"""Works out what each kernel's launcher has to know: what is written, and how much a block holds."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def plan_launch(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(replace(f, launch=_plan(program, f)) if f.launch else f for f in program.functions))


def _plan(program: ir.Program, kernel: ir.Function) -> ir.Launch:
    code = tuple(function.body for function in walk.reachable(program, kernel))
    names = [parameter.name for parameter in kernel.parameters]
    has_dot = bool(walk.ops(code, "dot"))
    changed = written(program, kernel)
    return ir.Launch(
        arrays=tuple(name.id for name in names if isinstance(name.type, ir.Array)),
        lists=tuple(name.id for name in names if isinstance(name.type, ir.ArrayList)),
        writes=tuple(name.id for name in names if name.id in changed),
        tile=_held(program, kernel, has_dot),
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
    changes = (access for access, node in walk.accesses(function.body) if not isinstance(node, ir.Load))
    found = {root for access in changes for root in walk.roots(access.array)}
    for call in walk.find(function.body, ir.Call):
        for callee in map(program.function, walk.callees(call)):
            arguments = walk.arguments(call, callee)
            found |= {root for name in written(program, callee) for root in walk.roots(arguments[name])}
    return found


def _waits_for_others(program: ir.Program, kernel: ir.Function) -> bool:
    """Whether it polls memory that it never changes otherwise. On a copy of that, it would wait for ever."""
    if not (polled := _polled(program, kernel)):
        return False
    rest = walk.map_bodies(program, lambda f: walk.map_statements(f.body, lambda each: [] if _polls(each) else [each]))
    return not polled <= written(rest, rest.function(kernel.name))


def _polls(loop: ir.Stmt) -> list[ir.Access]:
    """What a loop does nothing but read again and again. One that retries with a new value does not wait."""
    if not isinstance(loop, ir.While) or walk.find(loop, ir.Store):
        return []
    atomics = walk.find(loop, ir.Atomic)
    if any(walk.names(atomic.values) & walk.assigned(loop.body) for atomic in atomics):
        return []
    return [atomic.access for atomic in atomics]


def _polled(program: ir.Program, function: ir.Function) -> set[str]:
    accesses = (access for statement in walk.statements(function.body) for access in _polls(statement))
    found = {root for access in accesses for root in walk.roots(access.array)}
    for call in walk.find(function.body, ir.Call):
        for callee in map(program.function, walk.callees(call)):
            arguments = walk.arguments(call, callee)
            found |= {root for name in _polled(program, callee) for root in walk.roots(arguments[name])}
    return found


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
            found += [
                tuple(for_caller(size, call, callee) for size in shape) for shape in _shapes(program, callee, pick)
            ]
    return [static.squeezed(shape) for shape in found if all(known_at_launch(size, function) for size in shape)]


def _held(program: ir.Program, kernel: ir.Function, has_dot: bool) -> ir.Expr:
    """The accumulators of a kernel that multiplies matrices; otherwise its largest tile."""
    shapes = _shapes(program, kernel, lambda body: walk.ops(body, "dot") if has_dot else walk.find(body, ir.Expr))
    distinct = list({frozenset(Counter(shape).items()): shape for shape in shapes}.values())
    largest = [a for a in distinct if not any(Counter(a) < Counter(b) for b in distinct)]
    sizes = [static.product(shape) for shape in largest] or [static.ONE]
    return reduce(lambda a, b: static.integer("add" if has_dot else "max", a, b), sizes)
