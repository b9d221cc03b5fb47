"""Triton's functions that rearrange a tile, or a tile of pointers."""

import functools
from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import tile_calls
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_axis, as_items, as_literal
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton.api_math import as_sizes, as_tensor
from translate.compiler.frontends.triton.values import as_pointer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def _of_pointers_too(rearrange: Callable[..., ir.Expr]) -> Handler:
    @functools.wraps(rearrange)
    def handler(input: Value, *args: Any, **keywords: Any) -> Value:
        if pointer := as_pointer(input):
            if build.shape_of(pointer.parts.get("is_first", static.TRUE)):
                raise Unsupported("a tile of pointers into different tensors cannot be rearranged", "T102")
            return pointer.at(rearrange(as_tensor(pointer.offset), *args, **keywords))
        return rearrange(as_tensor(input), *args, **keywords)

    return handler


def reshape(input: ir.Expr, *sizes: Value, shape: Any = None, can_reorder: Any = False) -> ir.Expr:
    return build.reshape(input, as_sizes(*sizes or [shape]))


def ravel(input: ir.Expr, can_reorder: Any = False) -> ir.Expr:
    return tile_calls.reshape(input, static.const(-1))


def item(input: ir.Expr) -> ir.Expr:
    return build.reshape(input, ())


def expand_dims(input: ir.Expr, axis: Value) -> ir.Expr:
    axes = as_items(axis)
    return build.expand(input, sorted(as_axis(each, len(build.shape_of(input)) + len(axes)) for each in axes))


def unsqueeze(input: ir.Expr, dim: Value) -> ir.Expr:
    """The axis goes before that one, as `list.insert` puts it."""
    return build.expand(input, [len(build.shape_of(input)[: as_literal(dim)])])


def squeeze(input: ir.Expr, dim: Value) -> ir.Expr:
    shape = list(build.shape_of(input))
    del shape[as_axis(dim, len(shape))]
    return build.reshape(input, tuple(shape))


def broadcast_to(input: ir.Expr, *sizes: Value, shape: Any = None) -> ir.Expr:
    return build.broadcast(input, as_sizes(*sizes or [shape]))


def permute(input: ir.Expr, *order: Value, dims: Any = None) -> ir.Expr:
    axes = order or (() if dims is None else (dims,))
    if axes:
        return tile_calls.permute(input, axes[0] if len(axes) == 1 else axes)
    rank = len(build.shape_of(input))
    if rank < 2:
        raise Unsupported("only a tile of two or more dimensions can be transposed", "T104")
    return build.permute(input, [*range(rank - 2), rank - 1, rank - 2])


def broadcast(input: Value, other: Value) -> Value:
    a, b = as_tensor(input), as_tensor(other)
    shape = build.broadcast_shape(build.shape_of(a), build.shape_of(b))
    return build.broadcast(a, shape), build.broadcast(b, shape)


def gather(src: Value, index: Value, axis: Value) -> Value:
    value, indices = as_tensor(src), as_tensor(index)
    kind = ir.Tile(dtypes.of(value), build.shape_of(indices))
    return build.op("take", (value, indices), kind, axis=as_axis(axis, len(kind.shape)))


_REARRANGING: tuple[Callable[..., ir.Expr], ...] = (
    reshape,
    ravel,
    item,
    expand_dims,
    unsqueeze,
    squeeze,
    broadcast_to,
    permute,
)
API: dict[str, Handler] = {
    **{each.__name__: _of_pointers_too(each) for each in _REARRANGING},
    "view": _of_pointers_too(reshape),
    "trans": _of_pointers_too(permute),
    "broadcast": broadcast,
    "gather": gather,
}
