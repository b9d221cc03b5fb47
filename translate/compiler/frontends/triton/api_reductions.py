"""Triton's reductions and scans, with the dtypes that it widens their operands to."""

from typing import Any

from translate.compiler.frontends.python.evaluator import tile_calls
from translate.compiler.frontends.python.evaluator.dialect import Combiner, Handler, RepeatsOperands
from translate.compiler.frontends.python.evaluator.operands import as_axis, as_items, as_literal, optional
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton import api_math
from translate.compiler.frontends.triton.api_math import as_element_type, as_tensor
from translate.compiler.frontends.triton.arithmetic import apply, untyped, with_float32_for
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def _literal(value: Any) -> Any:
    return as_literal(untyped(value) if isinstance(value, ir.Expr) else value)


def _summed(value: ir.Expr, dtype: Any) -> ir.Expr:
    """Integers are added in at least 32 bits."""
    if optional(dtype) is not None:
        return build.cast(value, as_element_type(dtype))
    own = dtypes.of(value)
    if not dtypes.may_be(own, "bool", "int8", "int16", "uint8", "uint16"):
        return value
    least = dtypes.named("uint32") if dtypes.always(own, "bool", *dtypes.UNSIGNED) else dtypes.INT32
    return build.cast(value, dtypes.mix(own, least), implicit=True)


def _without_bfloat16(value: ir.Expr) -> ir.Expr:
    return build.cast(value, with_float32_for(dtypes.of(value), ["bfloat16"]))


def _in_32_bits(value: ir.Expr) -> ir.Expr:
    own = dtypes.of(value)
    counted = dtypes.mix(own, dtypes.INT32) if not dtypes.always(own, *dtypes.FLOATS) else own
    return build.cast(value, with_float32_for(own, (*dtypes.HALVES, *dtypes.FP8), counted))


def sum(input: Value, axis: Any = None, keep_dims: Any = False, dtype: Any = None) -> Value:
    return tile_calls.reduction("sum", _summed(as_tensor(input), dtype), _literal(axis), _literal(keep_dims))


def _position(name: str) -> Handler:
    """The first of equal values wins, which is also a right answer where the source allows any."""

    def handler(input: Value, axis: Value, tie_break_left: Any = True, keep_dims: Any = False) -> Value:
        value = as_tensor(input)
        if dtypes.may_be(dtypes.of(value), "bool"):
            value = build.cast(value, dtypes.promote(dtypes.of(value), static.ZERO), implicit=True)
        return tile_calls.reduction(f"arg{name}", value, _literal(axis), _literal(keep_dims))

    return handler


def _extreme(name: str) -> Handler:
    def handler(
        input: Value,
        axis: Any = None,
        return_indices: Any = False,
        return_indices_tie_break_left: Any = True,
        keep_dims: Any = False,
    ) -> Value:
        widen = _without_bfloat16 if _literal(return_indices) else _in_32_bits
        found = tile_calls.reduction(f"reduce_{name}", widen(as_tensor(input)), _literal(axis), _literal(keep_dims))
        return (found, _position(name)(input, axis, keep_dims=keep_dims)) if _literal(return_indices) else found

    return handler


def _scan(name: str, value: ir.Expr, axis: Any, reverse: Any) -> ir.Expr:
    along = as_axis(_literal(axis), len(build.shape_of(value)))
    return build.op(name, (value,), value.type, axis=along, reverse=reverse if reverse != static.FALSE else None)


def cumsum(input: Value, axis: Any = 0, reverse: Any = False, dtype: Any = None) -> Value:
    return _scan("cumsum", _summed(_without_bfloat16(as_tensor(input)), dtype), axis, reverse)


def cumprod(input: Value, axis: Any = 0, reverse: Any = False, dtype: Any = None) -> Value:
    value = _without_bfloat16(as_tensor(input)) if optional(dtype) is None else _summed(as_tensor(input), dtype)
    return _scan("cumprod", value, axis, reverse)


def softmax(x: Value, dim: Any = None, keep_dims: Any = False, ieee_rounding: Any = False) -> Value:
    """As in Triton 3.9. Older ones broadcast along the wrong axis without `keep_dims`, where they compile at all."""
    axis = _literal(dim) or 0
    powers = api_math.API["exp"](apply("sub", x, _extreme("max")(x, axis, keep_dims=True)))
    return apply("truediv", powers, sum(powers, axis, keep_dims=True))


def custom(combiner: Combiner) -> dict[str, Handler]:
    def reduce(input: Value, axis: Value, combine_fn: Value, keep_dims: Any = False) -> Value:
        if axis == static.NONE:
            flat = tuple(tile_calls.reshape(each, static.const(-1)) for each in as_items(input))
            input, axis = flat if isinstance(input, tuple) else flat[0], static.ZERO
        return tile_calls.combined("reduce", combiner, input, axis, combine_fn, keepdims=_literal(keep_dims))

    def associative_scan(input: Value, axis: Value, combine_fn: Value, reverse: Any = False) -> Value:
        return tile_calls.combined("scan", combiner, input, axis, combine_fn, reverse=_literal(reverse))

    return {"reduce": reduce, "associative_scan": associative_scan}


API: dict[str, Handler] = {
    **{each.__name__: each for each in (sum, cumsum, cumprod)},
    **{name: _extreme(name) for name in ("max", "min")},
    **{f"arg{name}": _position(name) for name in ("max", "min")},
    "softmax": RepeatsOperands(softmax),
}
