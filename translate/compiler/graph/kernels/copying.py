"""The kernel that copies between tensors of any strides and dtypes. The others take packed tensors alone."""

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Location

_INDEX = ir.Tile(dtypes.INT32)
_PURPOSE = "# Packs an input that is strided, and writes back what changes in place."


def kernel(name: str, rank: int, location: Location) -> ir.Function:
    """It takes two tensors of one shape, with this many axes."""
    source, target = (_array(each) for each in ("source", "target"))
    size = ir.Name("TILE", ir.Number("int"))
    rest = ir.Name("rest", ir.Tile(dtypes.INT32, (size,)))
    first = build.index("mul", build.op("block_id", (static.ZERO,), _INDEX), size)
    body: list[ir.Stmt] = [ir.Comment(_PURPOSE), ir.Assign(rest, build.index("add", first, build.arange(size)))]
    indices: list[ir.Expr] = []
    for axis in reversed(range(1, rank)):
        extent = build.extent(target, "shape", static.const(axis))
        indices.insert(0, ir.Name(f"index_{axis}", rest.type))
        body += [
            ir.Assign(indices[0], build.elementwise("mod", rest, extent)),
            ir.Assign(rest, build.elementwise("floordiv", rest, extent)),
        ]
    axes = frozenset(range(rank))
    remainders = axes - {0}
    read, written = (
        ir.Gather(each, (rest, *indices), None, static.TRUE, non_negative=axes, inside=remainders)
        for each in (source, target)
    )
    values = ir.Name("values", ir.Tile(dtypes.of(source), (size,)))
    body += [
        ir.Assign(values, ir.Load(read, static.ZERO, values.type)),
        ir.Store(written, build.cast(values, dtypes.of(target), implicit=True)),
    ]
    parameters = (ir.Parameter(source), ir.Parameter(target), ir.Parameter(size, is_count=True))
    return ir.Function(name, parameters, tuple(body), location, name, launch=ir.Launch(fits=True), indices_fit=True)


def _array(name: str) -> ir.Name:
    holder = ir.Name(name, ir.Array(dtypes.FLOAT32, frozenset([name])))
    return ir.Name(name, ir.Array(dtypes.symbol(holder, dtypes.OF_ARRAYS), frozenset([name])))
