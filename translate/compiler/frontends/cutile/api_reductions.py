"""cuda.tile's reductions and scans."""

from typing import Any

from translate.compiler.frontends.cutile import api_shapes
from translate.compiler.frontends.cutile.api_math import check_rounding, with_flush
from translate.compiler.frontends.python.evaluator.dialect import Combiner, Handler
from translate.compiler.frontends.python.evaluator.operands import as_axis, as_items, as_literal, as_tile
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def _counted(x: Value) -> ir.Expr:
    """Booleans are reduced as int32."""
    value = as_tile(x)
    return build.cast(value, dtypes.promote(dtypes.of(value), static.ZERO), implicit=True)


def _reduction(name: str) -> Handler:
    def handler(
        x: Value,
        /,
        axis: Any = None,
        *,
        keepdims: Any = False,
        rounding_mode: Any = None,
        flush_to_zero: Any = False,
        propagate_nan: Any = False,
    ) -> Value:
        check_rounding(rounding_mode)
        value, keep, axes = _counted(x), as_literal(keepdims), as_literal(axis)
        rank = len(build.shape_of(value))
        if name.startswith("arg") and axes is None:
            flat = handler(api_shapes.reshape(value, static.const(-1)), 0, propagate_nan=propagate_nan)
            return build.expand(as_tile(flat), range(rank if keep else 0))
        nan = as_literal(propagate_nan)
        return with_flush(flush_to_zero, lambda flush: _reduce(name, value, axes, keep, propagate_nan=nan, flush=flush))

    return handler


def _reduce(name: str, value: ir.Expr, axes: Any, keep: bool, **options: Any) -> ir.Expr:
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


def _scan(name: str) -> Handler:
    def handler(
        x: Value, /, axis: Any = 0, *, reverse: Any = False, rounding_mode: Any = None, flush_to_zero: Any = False
    ) -> Value:
        check_rounding(rounding_mode)
        value = _counted(x)
        along = as_axis(axis, len(build.shape_of(value)))
        options = {"axis": along, "reverse": reverse if reverse != static.FALSE else None}
        return with_flush(flush_to_zero, lambda flush: build.op(name, (value,), value.type, **options, flush=flush))

    return handler


def _custom(name: str, combiner: Combiner, x: Value, axis: Value, func: Value, **options: Any) -> ir.Expr:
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


def custom(combiner: Combiner) -> dict[str, Handler]:
    """The identity is not needed: tiles are never empty."""

    def reduce(x: Value, /, axis: Value, func: Value, identity: Value, *, keepdims: Any = False) -> Value:
        return _custom("reduce", combiner, x, axis, func, keepdims=as_literal(keepdims))

    def scan(x: Value, /, axis: Value, func: Value, identity: Value, *, reverse: Any = False) -> Value:
        return _custom("scan", combiner, x, axis, func, reverse=as_literal(reverse))

    return {"reduce": reduce, "scan": scan}


API: dict[str, Handler] = {
    **{name: _reduction(name) for name in ("sum", "prod", "argmax", "argmin")},
    **{name: _reduction(f"reduce_{name}") for name in ("max", "min")},
    **{name: _scan(name) for name in ("cumsum", "cumprod")},
}
