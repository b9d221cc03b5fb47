"""How the shapes of a module's weights and buffers follow from a few free sizes, so that the gate can narrow it."""

from typing import Any

import sympy
from torch.utils._sympy.printers import PythonPrinter

from translate.compiler.frontends.torch.tracing.steps import Trace
from translate.core.facts import FreeSize, StateShapes


def state_shapes(trace: Trace) -> StateShapes:
    def expression(size: Any) -> Any:
        return trace.env.replace(size.node.expr) if hasattr(size, "node") else sympy.sympify(size)

    shapes = {given: list(map(expression, given.ref.shape)) for given in trace.inputs}
    free: dict[Any, FreeSize] = {}
    for given, shape in shapes.items():
        for axis, size in enumerate(shape):
            if size.is_Symbol and size not in free:
                free[size] = FreeSize(given.code, axis, given.ref.shape[axis].node.hint)
    for given, shape in shapes.items():  # a factor that a reshape took out of a size is on no axis by itself
        factors = sorted({each for size in shape for each in size.free_symbols} - free.keys(), key=str)
        free |= {each: FreeSize(given.code, -1, trace.env.hints[each]) for each in factors if each in trace.env.hints}
    of_state = {given.code for given in shapes if given.is_state}
    tied = _solved(trace, [symbol for symbol, size in free.items() if size.tensor in of_state])
    formulas = {
        given.code: tuple(PythonPrinter().doprint(size.xreplace(tied)).replace("torch.sym_", "") for size in shape)
        for given, shape in shapes.items()
        if given.is_state
    }
    return StateShapes({symbol.name: size for symbol, size in free.items() if symbol not in tied}, formulas)


def _solved(trace: Trace, unknowns: list[Any]) -> dict[Any, Any]:
    """The sizes that a condition ties to others, as a linear layer's is to the image that was flattened for it."""
    tied: dict[Any, Any] = {}
    for condition in map(trace.env.replace, trace.conditions):
        if not isinstance(condition, sympy.Eq):
            continue
        sides = [side.xreplace(tied) for side in condition.args]
        for one, other in (sides, sides[::-1]):
            if one in unknowns and one not in other.free_symbols:
                tied = {symbol: value.xreplace({one: other}) for symbol, value in tied.items()} | {one: other}
                break
    return tied
