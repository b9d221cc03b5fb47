"""Reads and writes at indices that a tensor gives."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.checks import check_index
from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder, Value
from translate.compiler.graph.graph import Node
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import ONE, ZERO, Shape
from translate.compiler.ir import dtypes


def _with_an_axis(g: Builder, x: Node) -> Node:
    """A tensor with no axes is indexed as one with a single element."""
    return g.reshape(x, x.shape or (ONE,))


def _elementwise(g: Builder, shape: Shape, axis: int, index: Node) -> list[Node]:
    """An index for every axis: `index` along this one, and each element's own position along the others."""
    check_index(g, index, shape[axis])
    index = _with_an_axis(g, index)
    for n, (count, size) in enumerate(zip(index.shape, shape, strict=True)):
        if n != axis % len(shape):
            g.sizes.at_most(count, size)
    return [index if n == axis % len(shape) else g.iota(index.shape, n) for n in range(len(shape))]


@lowers("gather")
def _gather(g: Builder, out: Result, x: Node, axis: int, index: Node, **_: Any) -> Node:
    x = _with_an_axis(g, x)
    return g.reshape(g.gather(x, *_elementwise(g, x.shape, axis, index)), out.shape)


def _advanced(g: Builder, shape: Shape, given: list[Node | None], wraps: bool = True) -> list[Node]:
    """An index for every axis, laid out as NumPy lays out the result."""
    axes = [axis for axis, index in enumerate(given) if index is not None]
    indices = g.broadcast(*(index for index in given if index is not None))
    if any(index.dtype in ("bool", "uint8") for index in indices):
        raise Unsupported("a mask as an index gives a size that depends on the data; use `torch.where`", "T111")
    rest = [axis for axis in range(len(shape)) if axis not in axes]
    are_adjacent = axes == list(range(axes[0], axes[-1] + 1))
    first = axes[0] if are_adjacent else 0  # where the indices' own axes go in the result
    rank = len(indices[0].shape)
    whole = (*(shape[axis] for axis in rest[:first]), *indices[0].shape, *(shape[axis] for axis in rest[first:]))
    by_axis = {axis: g.iota(whole, n if n < first else n + rank) for n, axis in enumerate(rest)}
    for axis, index in zip(axes, indices, strict=True):
        index = g.map("where", g.map("lt", index, 0), g.map("add", index, shape[axis]), index) if wraps else index
        by_axis[axis] = g.expand(g.reshape(index, (*index.shape, *[ONE] * (len(rest) - first))), whole)
    return [by_axis[axis] for axis in range(len(shape))]


def _checked(g: Builder, shape: Shape, given: list[Node | None]) -> list[Node]:
    """As `_advanced`, for the user's own indices."""
    indices = _advanced(g, shape, given)
    for index, size in zip(given, shape, strict=False):
        if index is not None:
            check_index(g, index, size, may_be_negative=True)
    return indices


def _on_axis(g: Builder, shape: Shape, axis: int, index: Node) -> list[Node]:
    check_index(g, index, shape[axis])
    return _advanced(g, shape, [*[None] * (axis % len(shape)), index], wraps=False)


@lowers("index")
def _index(g: Builder, out: Result, x: Node, at: list[Node | None]) -> Node:
    return g.gather(x, *_checked(g, x.shape, at))


@lowers("_unsafe_index")
def _unchecked_index(g: Builder, out: Result, x: Node, at: list[Node | None]) -> Node:
    return g.gather(x, *_advanced(g, x.shape, at))


@lowers("embedding")
def _embedding(g: Builder, out: Result, table: Node, index: Node, *_: Any) -> Node:
    return g.gather(table, *_on_axis(g, table.shape, 0, index))


@lowers("index_select")
def _index_select(g: Builder, out: Result, x: Node, axis: int, index: Node) -> Node:
    x = _with_an_axis(g, x)
    return g.reshape(g.gather(x, *_on_axis(g, x.shape, axis, index)), out.shape)


def _added(g: Builder, x: Node, values: Node, indices: list[Node]) -> Node:
    dtype = wide(x.dtype) if x.dtype in dtypes.FLOATS else "int64"
    shape = indices[0].shape
    spread = g.expand(g.cast(values, dtype), shape)
    return g.cast(g.make(graph.Scatter, x.shape, dtype, g.cast(x, dtype), spread, *indices, adds=True), x.dtype)


def _put(g: Builder, x: Node, values: Node, indices: list[Node]) -> Node:
    """Where an index is repeated, any of its values may stay, as in torch."""
    shape = indices[0].shape
    values = g.reshape(values, values.shape[-len(shape) :]) if shape else g.reshape(values, ())
    return g.make(graph.Scatter, x.shape, x.dtype, x, g.expand(g.cast(values, x.dtype), shape), *indices)


def _like(g: Builder, source: Value, index: Node, dtype: str) -> Node:
    """As much of a scatter's source as its index covers."""
    source = g.cast(source, dtype)
    for axis, size in enumerate(index.shape if source.shape else ()):
        g.sizes.at_most(size, source.shape[axis])
        source = g.slice(source, axis, ZERO, size)
    return source


@lowers("scatter_add")
def _scatter_add(g: Builder, out: Result, x: Node, axis: int, index: Node, source: Node) -> Node:
    x = _with_an_axis(g, x)
    indices = _elementwise(g, x.shape, axis, index)
    return g.reshape(_added(g, x, _like(g, source, indices[0], x.dtype), indices), out.shape)


@lowers("scatter")
def _scatter(
    g: Builder, out: Result, x: Node, axis: int, index: Node, source: Value, reduce: str | None = None
) -> Node:
    x, index = _with_an_axis(g, x), _with_an_axis(g, index)
    axis %= len(x.shape)
    others = [(a, b) for n, (a, b) in enumerate(zip(x.shape, index.shape, strict=True)) if n != axis]
    if reduce:
        raise Unsupported("`scatter` with `reduce` is not supported; use `scatter_add`", "T102")
    is_in_memory = isinstance(x, graph.Input | graph.Scatter)
    if is_in_memory or index.shape[axis] != ONE or any(a.hint != b.hint for a, b in others):
        indices = _elementwise(g, x.shape, axis, index)
        return g.reshape(_put(g, x, _like(g, source, index, x.dtype), indices), out.shape)
    g.sizes.require(*(f"{a} == {b}" for a, b in others if a != b))
    check_index(g, index, x.shape[axis])
    is_chosen = g.map("eq", g.iota(x.shape, axis), index)
    return g.reshape(g.map("where", is_chosen, _like(g, source, index, x.dtype), x), out.shape)


@lowers("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(
    g: Builder, out: Result, x: Node, at: list[Node | None], values: Node, accumulate: bool = False, *_: Any
) -> Node:
    indices = [each for each in at if each is not None]
    if len(indices) == 1 and indices[0] is at[0] and indices[0].dtype == "bool" and not values.shape:
        mask = g.reshape(indices[0], indices[0].shape + (ONE,) * (len(x.shape) - len(indices[0].shape)))
        return g.map("where", mask, g.map("add", x, values) if accumulate else values, x, dtype=x.dtype)
    return (_added if accumulate else _put)(g, x, values, _checked(g, x.shape, at))


@lowers("index_copy")
def _index_copy(g: Builder, out: Result, x: Node, axis: int, index: Node, source: Node) -> Node:
    x = _with_an_axis(g, x)
    return g.reshape(_put(g, x, source, _on_axis(g, x.shape, axis, _with_an_axis(g, index))), out.shape)


@lowers("index_add")
def _index_add(g: Builder, out: Result, x: Node, axis: int, index: Node, source: Node, alpha: Any = 1) -> Node:
    x = _with_an_axis(g, x)
    values = source if alpha == 1 else g.map("mul", source, alpha)
    return g.reshape(_added(g, x, values, _on_axis(g, x.shape, axis, _with_an_axis(g, index))), out.shape)
