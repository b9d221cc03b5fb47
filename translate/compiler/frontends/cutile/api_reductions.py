"""cuda.tile's reductions and scans."""

from typing import Any

from translate.compiler.frontends.cutile.api_math import check_rounding, with_flush
from translate.compiler.frontends.python.evaluator.dialect import Combiner, Handler
from translate.compiler.frontends.python.evaluator.operands import as_axis, as_literal, as_tile
from translate.compiler.frontends.python.evaluator.tile_calls import combined, reduction, reshape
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
            flat = handler(reshape(value, static.const(-1)), 0, propagate_nan=propagate_nan)
            return build.expand(as_tile(flat), range(rank if keep else 0))
        nan = as_literal(propagate_nan)
        return with_flush(
            flush_to_zero, lambda flush: reduction(name, value, axes, keep, propagate_nan=nan, flush=flush)
        )

    return handler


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


def custom(combiner: Combiner) -> dict[str, Handler]:
    """The identity is not needed: tiles are never empty."""

    def reduce(x: Value, /, axis: Value, func: Value, identity: Value, *, keepdims: Any = False) -> Value:
        return combined("reduce", combiner, x, axis, func, keepdims=as_literal(keepdims))

    def scan(x: Value, /, axis: Value, func: Value, identity: Value, *, reverse: Any = False) -> Value:
        return combined("scan", combiner, x, axis, func, reverse=as_literal(reverse))

    return {"reduce": reduce, "scan": scan}


API: dict[str, Handler] = {
    **{name: _reduction(name) for name in ("sum", "prod", "argmax", "argmin")},
    **{name: _reduction(f"reduce_{name}") for name in ("max", "min")},
    **{name: _scan(name) for name in ("cumsum", "cumprod")},
}
