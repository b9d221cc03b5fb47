"""What the libraries of languages with tiles have in common: the grid, shapes, reductions and scans."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Combiner, Handler
from translate.compiler.frontends.python.evaluator.operands import as_axis, as_constant, as_items, as_shape, as_tile
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def grid(name: str) -> Handler:
    def along(axis: Value) -> Value:
        which = as_constant(axis)
        known = static.resolve(which)
        if isinstance(known, ir.Const) and not (isinstance(known.value, int) and 0 <= known.value < 3):
            raise Unsupported(f"a grid's axes are 0, 1 and 2, and this is {known.value!r}", "T104")
        return build.op(name, (which,), ir.Tile(dtypes.INT32))

    return along


def reshape(x: Value, /, shape: Value) -> ir.Expr:
    value, sizes = as_tile(x), as_shape(shape)
    known = [size for size in sizes if static.literal(size) != -1]
    if len(known) < len(sizes):
        left, divisors = list(build.shape_of(value)), []
        for size in known:
            if match := next((other for other in left if static.same(size, other)), None):
                left.remove(match)
            else:
                divisors.append(size)
        rest = static.integer("floordiv", static.product(left), static.product(divisors))
        sizes = tuple(rest if static.literal(size) == -1 else size for size in sizes)
    return build.reshape(value, sizes)


def permute(x: Value, /, axes: Value) -> ir.Expr:
    value = as_tile(x)
    rank = len(build.shape_of(value))
    order = [as_axis(axis, rank) for axis in as_items(axes)]
    if sorted(order) != list(range(rank)):
        raise Unsupported(f"{tuple(order)} is not an order of {rank} axes", "T104")
    return build.permute(value, order)


def reduction(name: str, value: ir.Expr, axes: Any, keep: bool, **options: Any) -> ir.Expr:
    rank = len(build.shape_of(value))
    if axes is None and rank > 1 and not keep:
        return build.op(name, (value,), ir.Tile(dtypes.of(value)), **options)
    if axes is None:
        axes = tuple(range(rank))
    wanted = axes if isinstance(axes, tuple) else (axes,)
    for one in sorted({as_axis(each, rank) for each in wanted}, reverse=True):
        shape = build.reduced_shape(build.shape_of(value), one, keep)
        kind = ir.Tile(dtypes.INT32 if name.startswith("arg") else dtypes.of(value), shape)
        value = build.op(name, (value,), kind, axis=one, keepdims=keep, **options)
    return value


def combined(name: str, combiner: Combiner, x: Value, axis: Value, func: Value, **options: Any) -> ir.Expr:
    values = [as_tile(item) for item in as_items(x)]
    shape = build.broadcast_shape(*map(build.shape_of, values))
    along = as_axis(axis, len(shape))
    result = build.reduced_shape(shape, along, options["keepdims"]) if name == "reduce" else shape
    kinds = tuple(ir.Tile(dtypes.of(value), result) for value in values)
    values = [build.broadcast(value, shape) for value in values]
    function = combiner(func, [kind.dtype for kind in kinds])
    if isinstance(x, tuple):
        return build.op(name, (static.pack(values), static.const(along), function), ir.Tuple(kinds), **options)
    return build.op(name, (values[0], static.const(along), function), kinds[0], **options)
