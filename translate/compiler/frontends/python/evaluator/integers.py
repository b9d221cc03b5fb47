"""Finds the parameters that have to hold integers."""

from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir


def learn_integers(frame: Frame, values: tuple[ir.Expr, ...]) -> None:
    """Only integers can be indices, so the arrays that these values come from need no code for floats."""
    tiles = [value for value in values if isinstance(value.type, ir.Tile) and frame.is_kernel and not frame.conditions]
    if new := {name for tile in tiles for name in _holders(static.resolve(dtypes.of(tile)))} - frame.lessons.integers:
        frame.lessons.integers |= new
        raise Restart


def _holders(dtype: ir.Expr) -> set[str]:
    """The parameters that would make this dtype a float if they were one, whatever the flags."""
    if not isinstance(dtype, ir.Op):
        return set()
    if dtype.name in ("promote", "select"):
        a, b = map(_holders, dtype.args[-2:])
        return a | b if dtype.name == "promote" else a & b
    is_open = dtype.name == "dtype_of" and dtypes.may_be(dtype, *dtypes.FLOATS)
    return {dtype.args[0].id} if is_open and isinstance(dtype.args[0], ir.Name) else set()
