"""Finds the parameters that have to hold integers, since indices come from them. They need no code for floats."""

from collections.abc import Iterable, Sequence

from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.frontends.python.evaluator.parameters import array_type
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir


def require_indices(frame: Frame, statements: Sequence[ir.Stmt]) -> None:
    """Looks at the statements themselves, and not at the blocks in them."""
    headers = tuple(map(walk.header, statements))
    if walk.ops(headers, "select", "logical_and", "logical_or"):  # a compile-time choice may skip the index
        return
    indices: list[ir.Expr] = []
    for access, _ in walk.accesses(headers):
        indices += access.offsets if isinstance(access, ir.View) else access.indices
    for loop in walk.find(headers, ir.For):
        indices += loop.start, loop.stop, loop.step
    for op in walk.ops(headers, "slice", "cdiv", "lshift", "rshift"):
        indices += op.args
    require(frame, indices)


def require(frame: Frame, values: Iterable[ir.Expr]) -> None:
    """Starts the kernel again if these values, which have to be integers, show that of another parameter."""
    if not frame.is_kernel or frame.conditions:
        return
    found: set[str] = set()
    for value in values:
        if isinstance(value.type, ir.Tile):
            found |= _float_sources(static.resolve(dtypes.of(value)))
    if not found <= frame.inferred.integers:
        frame.inferred.integers |= found
        raise Restart


def _float_sources(dtype: ir.Expr) -> set[str]:
    """The parameters that would make this dtype a float if they were one, whatever the flags."""
    if not isinstance(dtype, ir.Op):
        return set()
    if dtype.name in ("promote", "select"):
        a, b = map(_float_sources, dtype.args[-2:])
        return a | b if dtype.name == "promote" else a & b
    is_open = dtype.name == "dtype_of" and dtypes.may_be(dtype, *dtypes.FLOATS)
    if is_open and isinstance(dtype.args[0], ir.Name):
        return {dtype.args[0].id}
    return set()


def narrowed(name: str, kind: ir.Type) -> ir.Type:
    """The type of a parameter that has to hold integers."""
    if isinstance(kind, ir.Array):
        return array_type(name, dtypes.INTEGERS, kind.index_dtype)
    return ir.Tile(dtypes.INT32) if isinstance(kind, ir.Tile) else kind
