"""Finds the parameters that some of a function's integers are computed from."""

from collections.abc import Callable
from typing import Any

from translate.compiler.ir import build, dtypes, walk
from translate.compiler.ir import nodes as ir

Pick = Callable[[ir.Block], Any]  # the expressions of interest in a function's body


def sources(program: ir.Program, function: ir.Function, pick: Pick) -> set[str]:
    """The variables that they come from, in the function or in its helpers, without passing through memory."""
    found = _read(pick(function.body))
    for call in walk.find(function.body, ir.Call):
        for callee in map(program.function, walk.callees(call)):
            inner = sources(program, callee, pick)
            found |= _read(tuple(value for name, value in walk.arguments(call, callee).items() if name in inner))
    definitions = [
        (walk.names(tuple(walk.targets(each))), _read(_inputs(each)))
        for each in walk.statements(function.body)
        if walk.targets(each)
    ]
    count = -1
    while count < len(found):
        count = len(found)
        for targets, inputs in reversed(definitions):
            found |= inputs if targets & found else set()
    return found


def _inputs(statement: ir.Stmt) -> Any:
    return (statement.start, statement.step) if isinstance(statement, ir.For) else getattr(statement, "value", ())


def _read(tree: Any) -> set[str]:
    if isinstance(tree, tuple):
        return set().union(*map(_read, tree))
    if isinstance(tree, ir.Name):
        return {tree.id}
    return _read(walk.children(tree)) if isinstance(tree, ir.Node) and not isinstance(tree, ir.Load) else set()


def addresses(body: ir.Block) -> tuple[ir.Access, ...]:
    return tuple(access for access, _ in walk.accesses(body))


def strides(body: ir.Block) -> tuple[ir.Expr, ...]:
    """What scales an axis of a box, or a vector of integers."""
    products = (each for each in walk.ops(body, "mul") if build.shape_of(each))
    indices = (each for each in products if dtypes.may_be(dtypes.of(each), *dtypes.INTEGERS))
    of_boxes = (array.args[3] for array in walk.ops(body, "strided"))
    return *of_boxes, *(factor for each in indices for factor in each.args if not build.shape_of(factor))


def divisors(body: ir.Block) -> tuple[ir.Expr, ...]:
    return tuple(op.args[1] for op in walk.ops(body, "floordiv", "mod", "cdiv", "trunc_div", "trunc_mod"))
