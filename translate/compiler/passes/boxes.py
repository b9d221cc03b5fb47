"""Says where a box lies: as an index that counts tiles, or as the indices of its elements."""

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def quotient(offset: ir.Expr, size: ir.Expr) -> ir.Expr | None:
    """`offset // size`, where the way that the offset is written shows that nothing remains."""
    if static.is_one(size) or offset == static.ZERO:
        return offset
    if static.is_static(offset) and static.same(offset, size):
        return static.ONE
    whole = static.literal(offset)
    part = static.literal(size)
    if isinstance(offset, ir.Const) and isinstance(size, ir.Const) and part and whole % part == 0:
        return static.const(whole // part)
    if not isinstance(offset, ir.Op) or offset.name not in ("add", "sub", "mul"):
        return None
    left, right = (quotient(arg, size) for arg in offset.args)
    if offset.name == "mul":  # one factor that divides is enough
        if right:
            return build.index("mul", offset.args[0], right)
        return build.index("mul", left, offset.args[1]) if left else None
    if not (left and right):
        return None
    return build.index("add", left, right) if offset.name == "add" else build.elementwise("sub", left, right)


def placement(view: ir.View) -> tuple[tuple[ir.Expr, ...], tuple[ir.Expr, ...]]:
    """The box's index, and how many elements a step of that index is: its extent where it can be, or else 1."""
    index = []
    steps = []
    for offset, size in zip(view.offsets, view.shape, strict=True):
        tile_index = quotient(offset, size)
        if tile_index is None and view.aligned:
            tile_index = build.elementwise("floordiv", offset, size)
        index.append(tile_index or offset)
        steps.append(size if tile_index else static.ONE)
    return tuple(index), tuple(steps)


def as_gather(view: ir.View, shape: build.Shape) -> ir.Gather:
    """The same elements, laid out as a tile of this shape."""
    positions = iter(axis for axis, size in enumerate(shape) if not static.is_one(size))
    indices = [
        offset if static.is_one(size) else build.along(_run(offset, size), next(positions), len(shape))
        for offset, size in zip(view.offsets, view.shape, strict=True)
    ]
    return ir.Gather(view.array, in_array_order(view, tuple(indices)), None, view.checked)


def in_array_order(view: ir.View, values: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
    return tuple(values[view.order.index(axis)] for axis in range(len(values)))


def _run(start: ir.Expr, size: ir.Expr) -> ir.Expr:
    kind = ir.Tile(dtypes.promote(dtypes.INT32, dtypes.operand(start)), (size,))
    return build.op("arange", (start, build.index("add", start, size)), kind)
