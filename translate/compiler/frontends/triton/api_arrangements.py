"""Triton's functions that join, split, sort and count elements, and those that reduce their bits."""

from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import tile_calls
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_axis, as_literal, optional
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton import api_reductions
from translate.compiler.frontends.triton.api_math import as_size, as_tensor
from translate.compiler.frontends.triton.arithmetic import either, untyped
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_TWO = static.const(2)


def _axis(value: ir.Expr, axis: Any) -> int:
    """None is the last."""
    rank = len(build.shape_of(value))
    known = as_literal(untyped(axis) if isinstance(axis, ir.Expr) else axis)
    return as_axis(-1 if known is None else known, rank)


def _concatenated(a: ir.Expr, b: ir.Expr, axis: int) -> ir.Expr:
    shape = list(build.shape_of(a))
    shape[axis] = static.integer("mul", _TWO, shape[axis])
    return build.op("cat", (a, b), ir.Tile(dtypes.of(a), tuple(shape)), axis=axis)


def join(a: Value, b: Value) -> ir.Expr:
    tiles = as_tensor(a), as_tensor(b)
    shape = build.broadcast_shape(*map(build.shape_of, tiles))
    first, second = (build.expand(build.broadcast(tile, shape), [len(shape)]) for tile in tiles)
    return _concatenated(first, second, len(shape))


def interleave(require: Callable[[ir.Expr, str], None], a: Value, b: Value) -> Value:
    """Twice `N // 2` is spelled `N`, so that the result is known to match the tiles of that size."""
    pairs = join(a, b)
    *others, size, _ = static.ONE, *build.shape_of(pairs)
    doubled = static.integer("mul", _TWO, size)
    match static.resolve(size):
        case ir.Op(name="floordiv", args=(whole, ir.Const(value=int(parts)) as divisor)) if parts % 2 == 0:
            is_even = static.integer("eq", static.integer("mod", whole, divisor), static.ZERO)
            require(is_even, f"tl.interleave was translated for a size that {parts} divides")
            doubled = static.integer("floordiv", whole, static.const(parts // 2))
    return build.reshape(pairs, (*others[1:], doubled))


def cat(input: Value, other: Value, can_reorder: Any = False, dim: Any = 0) -> Value:
    """The elements stay in order, even where they need not."""
    first = as_tensor(input)
    return _concatenated(first, as_tensor(other), _axis(first, dim))


def split(a: Value) -> Value:
    pairs = as_tensor(a)
    shape = build.shape_of(pairs)
    if not shape or static.literal(shape[-1]) not in (None, 2):
        raise Unsupported("`tl.split` takes a tile whose last axis has 2 elements", "T104")
    return build.op("split", (pairs,), ir.Tuple((ir.Tile(dtypes.of(pairs), shape[:-1]),) * 2))


def flip(x: Value, dim: Any = None) -> Value:
    value = as_tensor(x)
    return build.op("flip", (value,), value.type, axis=_axis(value, dim))


def _along_last_axis(x: Value, dim: Any) -> ir.Expr:
    value = as_tensor(x)
    if _axis(value, dim) != len(build.shape_of(value)) - 1:
        raise Unsupported("Triton sorts only along the last axis", "T104")
    return value


def sort(x: Value, dim: Any = None, descending: Value = static.FALSE) -> Value:
    value, order = _along_last_axis(x, dim), as_size(descending)
    return build.op("sort", (value,), value.type, descending=None if static.literal(order) == 0 else order)


def topk(x: Value, k: Value, dim: Any = None) -> Value:
    """Where it drops elements it takes maxima, and so widens as `tl.max` does."""
    value, count = _along_last_axis(x, dim), as_size(k)
    *others, size = build.shape_of(value)
    drops = static.FALSE if static.same(count, size) else static.integer("lt", count, size)
    dtype = either(drops, dtypes.of(api_reductions.API["max"](value)), dtypes.of(value))
    return build.op("topk", (build.cast(value, dtype), count), ir.Tile(dtype, (*others, count)))


def histogram(input: Value, num_bins: Value, mask: Any = None) -> Value:
    values, bins = as_tensor(input), as_size(num_bins)
    if len(build.shape_of(values)) != 1:
        raise Unsupported("`tl.histogram` takes a tile of one dimension", "T104")
    masks = [] if optional(mask) is None else [as_tensor(mask)]
    return build.op("histogram", (values, bins, *masks), ir.Tile(dtypes.INT32, (bins,)))


def _log2(i: Value) -> Value:
    """Rounded down. It is private to Triton, and kernels that sort import it."""
    size = as_size(i)
    if isinstance(known := static.literal(size), int):
        return static.const(max(known.bit_length() - 1, 0))
    above = build.op("log2_of", (static.integer("add", size, static.ONE),), ir.Number("int"))
    return static.integer("sub", above, static.ONE)


def _of_bits(name: str) -> Handler:
    def handler(input: Value, axis: Any = None, keep_dims: Any = False) -> Value:
        value, keep = as_tensor(input), as_literal(keep_dims)
        rank = len(build.shape_of(value))
        if optional(axis) is None:
            total = tile_calls.reduction(name, tile_calls.reshape(value, static.const(-1)), 0, False)
            return build.expand(total, range(rank if keep else 0))
        return tile_calls.reduction(name, value, _axis(value, axis), keep)

    return handler


API: dict[str, Handler] = {
    **{each.__name__: each for each in (join, cat, split, flip, sort, topk, histogram, _log2)},
    "xor_sum": _of_bits("reduce_xor"),
    "reduce_or": _of_bits("reduce_or"),
}
