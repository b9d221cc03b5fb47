"""Reductions, scans, softmax and the norms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.attention.backward import row_sums
from translate.compiler.frontends.torch.lowering.pointwise import power
from translate.compiler.frontends.torch.lowering.table import LOWERINGS, Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node
from translate.compiler.graph.layouts import has_channels_last
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import ONE, Shape, Size, product
from translate.compiler.ir import dtypes

_INFINITY = float("inf")


def _axes(x: Node, dims: int | Sequence[int] | None) -> list[int]:
    named = [dims] if isinstance(dims, int) else dims or range(len(x.shape))
    return sorted({axis % len(x.shape) for axis in named if x.shape})


def _count(x: Node, axes: Sequence[int]) -> Size:
    return product(x.shape[axis] for axis in axes)


def _as_result(g: Builder, out: Result, x: Node) -> Node:
    return g.reshape(g.cast(x, out.dtype), out.shape)


def _simple(kind: str) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, x: Node, dim: Any = None, *_: Any, **__: Any) -> Node:
        is_narrow = out.dtype not in dtypes.FLOATS and dtypes.bits(out.dtype) < 32
        x = g.cast(g.cast(x, out.dtype), "int32" if is_narrow else out.dtype)
        return _as_result(g, out, g.reduce(x, kind, _axes(x, dim)))

    return lower


def _truth(kind: str) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, x: Node, dim: Any = None, *_: Any) -> Node:
        flags = g.cast(x if x.dtype == "bool" else g.map("ne", x, 0), "int32")
        return _as_result(g, out, g.map("ne", g.reduce(flags, kind, _axes(x, dim)), 0))

    return lower


def _located(g: Builder, kind: str, x: Node, dim: int | None) -> Node:
    x = g.cast(x, "int32") if x.dtype not in dtypes.FLOATS and dtypes.bits(x.dtype) < 32 else x
    axes = _axes(x, dim)
    if _count(x, axes) == ONE:
        return g.fill(x.shape, 0, "int64")
    return g.statistics(x, f"arg{kind}", axes, "index")[0]


def _extreme(kind: str) -> Callable[..., Any]:
    def lower(g: Builder, out: Result, x: Node, dim: Any = None, *_: Any) -> Any:
        value = _simple(kind)(g, out, x, dim)
        return (value, g.reshape(_located(g, kind, x, dim), out.shape)) if out.others else value

    return lower


LOWERINGS |= {"sum": _simple("sum"), "prod": _simple("prod"), "amax": _simple("max"), "amin": _simple("min")}
LOWERINGS |= {"any": _truth("max"), "all": _truth("min"), "max": _extreme("max"), "min": _extreme("min")}
LOWERINGS["argmax"] = lambda g, out, x, dim=None, *_: g.reshape(_located(g, "max", x, dim), out.shape)
LOWERINGS["argmin"] = lambda g, out, x, dim=None, *_: g.reshape(_located(g, "min", x, dim), out.shape)


@lowers("mean")
def _mean(g: Builder, out: Result, x: Node, dim: Any = None, *_: Any, **__: Any) -> Node:
    axes = _axes(x, dim)
    total = g.reduce(g.cast(x, out.dtype), "sum", axes)
    count = _count(x, axes)
    return _as_result(g, out, total if count == ONE else g.map("truediv", total, count))


@lowers("linalg_vector_norm")
def _norm(g: Builder, out: Result, x: Node, order: Any = 2, dim: Any = None, *_: Any, **__: Any) -> Node:
    x = g.cast(x, wide(out.dtype))
    axes = _axes(x, dim)
    inner = replace(out, dtype=wide(out.dtype))
    if not isinstance(order, int | float):
        raise Unsupported("the order of a norm has to be a plain number", "T102")
    if abs(order) == _INFINITY:
        return _as_result(g, out, g.reduce(g.map("abs", x), "max" if order > 0 else "min", axes))
    if order == 0:
        return _as_result(g, out, g.reduce(g.cast(g.map("ne", x, 0), x.dtype), "sum", axes))
    terms = power(g, inner, x if order == 2 else g.map("abs", x), order)
    return _as_result(g, out, power(g, inner, g.reduce(terms, "sum", axes), 1 / order))


def _scan(kind: str) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, x: Node, dim: int, **_: Any) -> Node:
        x = g.cast(x, out.dtype)
        if _count(x, _axes(x, dim)) == ONE:
            return x
        return g.make(graph.Scan, x.shape, x.dtype, x, kind=kind, axis=dim % len(x.shape))

    return lower


LOWERINGS |= {"cumsum": _scan("sum"), "cumprod": _scan("prod")}


def _exponentials(g: Builder, x: Node, axes: Sequence[int]) -> tuple[Node, Node]:
    """A shift, which is the maximum unless that is infinite, and the sum of exp(x - shift)."""

    def finite(top: Node) -> Node:
        return g.map("where", g.map("eq", g.map("abs", top), _INFINITY), 0, top)

    if _count(x, axes) == ONE:
        shift = finite(g.cast(x, wide(x.dtype)))
        return shift, g.map("exp", g.map("sub", x, shift, dtype=shift.dtype))
    top, shift, total = g.statistics(x, "softmax", axes, "top", "shift", "total")
    if len(top.shape) == len(x.shape):
        return shift, total
    # The rows were split, and each part has a shift of its own.
    common = finite(g.combine(top, "max"))
    shares = g.map("where", g.map("eq", total, 0), 0, g.map("mul", total, g.map("exp", g.map("sub", shift, common))))
    return common, g.combine(shares, "sum")


@lowers("_softmax")
def softmax(g: Builder, out: Result, x: Node, dim: int, *_: Any, is_safe: bool = False) -> Node:
    axes = _axes(x, dim)
    shift, total = _exponentials(g, x, axes)
    scale = g.map("truediv", 1, total)
    scale = g.map("where", g.map("eq", total, 0), 0, scale) if is_safe else scale
    scale = g.map("where", g.map("eq", total, _INFINITY), float("nan"), scale)
    result = g.cast(g.map("mul", g.map("exp", g.map("sub", x, shift, dtype=shift.dtype)), scale), out.dtype)
    if axes == [len(x.shape) - 1]:
        g.softmaxes[result] = x, is_safe
    return result


LOWERINGS["_safe_softmax"] = lambda g, out, x, dim, *_: softmax(g, out, x, dim, is_safe=True)


@lowers("_softmax_backward_data")
def _softmax_backward(g: Builder, out: Result, grad: Node, y: Node, dim: int, *_: Any) -> Node:
    dtype = wide(out.dtype)
    if total := row_sums(g, grad, y):
        # That total is rounded in another way than `grad`, so they would not cancel for a key with all the weight.
        slope = g.map("mul", y, g.map("sub", grad, total, dtype=dtype), dtype=dtype)
        return g.map("where", g.map("eq", y, 1), 0, slope)
    terms = g.map("mul", grad, y, dtype=dtype)
    return g.map("sub", terms, g.map("mul", y, g.reduce(terms, "sum", _axes(y, dim)), dtype=dtype))


@lowers("_log_softmax")
def _log_softmax(g: Builder, out: Result, x: Node, dim: int, *_: Any) -> Node:
    shift, total = _exponentials(g, x, _axes(x, dim))
    # A comparison with anything but 0 would make the exponentials take their slow, exact form.
    is_infinite = g.map("eq", g.map("truediv", 1, total), 0)
    offset = g.map("where", is_infinite, float("nan"), g.map("log", total))
    return g.cast(g.map("sub", g.map("sub", x, shift, dtype=shift.dtype), offset), out.dtype)


@lowers("logsumexp")
def _logsumexp(g: Builder, out: Result, x: Node, dim: Any, *_: Any) -> Node:
    x = g.cast(x, out.dtype)
    axes = _axes(x, dim)
    if _count(x, axes) == ONE:
        return _as_result(g, out, x)
    shift, total = _exponentials(g, x, axes)
    return _as_result(g, out, g.map("add", g.map("log", total), shift))


def _moments(g: Builder, x: Node, axes: Sequence[int]) -> tuple[Node, Node]:
    """The mean, and the sum of squared distances from it."""
    if (count := _count(x, axes)) == ONE:
        return g.cast(x, wide(x.dtype)), g.map("sub", x, x, dtype=wide(x.dtype))
    seen, mean, squares = g.statistics(x, "moments", axes, "count", "mean", "squares")
    if len(mean.shape) == len(x.shape):
        return mean, squares
    # The rows were split, and each part has a mean of its own.
    whole = g.map("truediv", g.combine(g.map("mul", mean, seen), "sum"), count)
    apart = g.map("sub", mean, whole)
    return whole, g.combine(g.map("add", squares, g.map("mul", g.map("mul", apart, apart), seen)), "sum")


@lowers("var_mean", "var")
def _variance(g: Builder, out: Result, x: Node, dim: Any = None, correction: Any = None, **_: Any) -> Any:
    axes = _axes(x, dim)
    mean, squares = _moments(g, x, axes)
    count = g.cast(_count(x, axes), squares.dtype)
    if correction != 0:
        count = g.map("max", g.map("sub", count, 1 if correction is None else correction), 0)
    variance = _as_result(g, out, g.map("truediv", squares, count))
    return (variance, _as_result(g, out, mean)) if out.others else variance


def _normalized(g: Builder, x: Node, axes: Sequence[int], eps: float) -> tuple[Node, Node, Node, Node]:
    """The result, the mean, the reciprocal of the deviation, and the variance."""
    mean, squares = _moments(g, x, axes)
    variance = g.map("truediv", squares, _count(x, axes))
    scale = g.map("rsqrt", g.map("add", variance, eps))
    return g.map("mul", g.map("sub", x, mean, dtype=mean.dtype), scale), mean, scale, variance


def _affine(g: Builder, out: Result, x: Node, weight: Node | None, bias: Node | None, axis: int | None = None) -> Node:
    for op, factor in (("mul", weight), ("add", bias)):
        if factor is not None:
            x = g.map(op, x, factor if axis is None else g.along(factor, axis, len(x.shape)))
    return g.cast(x, out.dtype)


def _with_saved(g: Builder, out: Result, result: Node, *saved: Node) -> list[Node]:
    """What is saved for the backward pass stays wide."""
    return [result, *(g.reshape(each, meta.shape) for meta, each in zip(out.others, saved, strict=True) if meta)]


@lowers("native_layer_norm")
def _layer_norm(g: Builder, out: Result, x: Node, shape: Any, weight: Any, bias: Any, eps: float) -> list[Node]:
    y, mean, scale, _ = _normalized(g, x, range(len(x.shape) - len(shape), len(x.shape)), eps)
    return _with_saved(g, out, _affine(g, out, y, weight, bias), mean, scale)


@lowers("native_group_norm")
def _group_norm(g: Builder, out: Result, x: Node, weight: Any, bias: Any, *rest: Any) -> list[Node]:
    groups, eps = Size.of(rest[-2]), rest[-1]
    rows = (x.shape[0], groups, g.sizes.exact(x.shape[1], groups, "group_size"), *x.shape[2:])
    if has_channels_last(x):
        y, mean, scale = _normalized_by_channels(g, x, rows[:3], eps)
    else:
        y, mean, scale, _ = _normalized(g, g.reshape(x, rows), range(2, len(rows)), eps)
    return _with_saved(g, out, _affine(g, out, g.reshape(y, x.shape), weight, bias, 1), mean, scale)


def _normalized_by_channels(g: Builder, x: Node, groups: Shape, eps: float) -> tuple[Node, Node, Node]:
    """A group's few channels are a short run of memory, so each channel's moments come first."""
    pixels = product(x.shape[2:])
    means, squares = (g.reshape(each, groups) for each in _moments(g, x, range(2, len(x.shape))))
    mean = g.map("truediv", g.reduce(means, "sum", [2]), groups[2])
    apart = g.map("sub", means, mean)
    total = g.reduce(g.map("add", g.map("truediv", squares, pixels), g.map("mul", apart, apart)), "sum", [2])
    scale = g.map("rsqrt", g.map("add", g.map("truediv", total, groups[2]), eps))
    of_channels = (*x.shape[:2], *[ONE] * len(x.shape[2:]))
    shift, factor = (g.reshape(g.keep(g.expand(each, groups)), of_channels) for each in (mean, scale))
    return g.map("mul", g.map("sub", x, shift, dtype=shift.dtype), factor), mean, scale


@lowers("batch_statistics")
def _batch_norm(g: Builder, out: Result, x: Node, weight: Any, bias: Any, eps: float) -> list[Node]:
    """In training. The last result is the variance, for the running one."""
    y, mean, scale, variance = _normalized(g, x, [0, *range(2, len(x.shape))], eps)
    return _with_saved(g, out, _affine(g, out, y, weight, bias, 1), mean, scale, variance)
