"""Pooling, as reductions over windows."""

from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.sliding import Slide, slides, windows, windows_back
from translate.compiler.frontends.torch.lowering.table import LOWERINGS, Result
from translate.compiler.graph.builder import Builder, resized
from translate.compiler.graph.graph import Node
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import ONE, Shape, Size, index_dtype, product
from translate.compiler.ir import dtypes

_FAR_APART = 8  # elements


def _moves(g: Builder, rank: int, lengths: Any, stride: Any, padding: Any, dilation: Any = (1,)) -> list[Slide]:
    lengths = list(lengths) * (rank // len(lengths))
    return slides(g, lengths, stride or lengths, padding, dilation)


def _is_serial(moves: list[Slide]) -> bool:
    """Whether to step through a window's elements. Where windows lie far apart, that would read memory sparsely."""
    return min(moves[-1].stride, moves[-1].length) < _FAR_APART


def _over_windows(g: Builder, patches: Node, kind: str, rank: int, is_serial: bool = True) -> Node:
    return g.reshape(g.reduce(patches, kind, range(-rank, 0), is_serial), patches.shape[:-rank])


def _places(g: Builder, shape: Shape, rank: int) -> Node:
    """Each element's number in its image."""
    return g.expand(g.reshape(g.iota((product(shape[-rank:]),), 0), shape[-rank:]), shape)


def _max_pool(rank: int) -> Callable[..., Any]:
    def lower(g: Builder, out: Result, x: Node, lengths: Any, stride: Any = (), padding: Any = (0,), *rest: Any) -> Any:
        if x.dtype not in dtypes.FLOATS:
            raise Unsupported("pooling takes floats", "T102")
        moves = _moves(g, rank, lengths, stride, padding, *rest[:1])
        counts = out.shape[-rank:]
        ceil_mode = any(rest[1:])
        if index_dtype(product(x.shape[-rank:])) != "int32":
            raise Unsupported("max pooling takes images of fewer than 2**31 elements", "T102")
        g.sizes.counted_in_int32(product(x.shape[-rank:]))
        patches = windows(g, x, moves, counts, -float("inf"), ceil_mode)
        top = g.reduce(patches, "max", range(-rank, 0), _is_serial(moves))
        places = windows(g, _places(g, x.shape, rank), moves, counts, 2**31 - 1, ceil_mode)
        # The first of equal values wins, but the last NaN. So a NaN's place is counted down from -1.
        winners = g.map("where", g.map("eq", patches, top, dtype=top.dtype), places, 2**31 - 1)
        winners = g.map("where", g.map("isnan", patches), g.map("invert", places), winners)
        least = _over_windows(g, g.cast(winners, "int32"), "min", rank, _is_serial(moves))
        first = g.map("max", least, g.map("invert", least))
        return g.reshape(g.cast(top, out.dtype), out.shape), g.cast(first, "int64")

    return lower


def _max_pool_backward(rank: int) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, grad: Node, x: Node, *rest: Any) -> Node:
        moves, sizes = _moves(g, rank, *rest[:4]), x.shape[-rank:]
        shares, winners = (windows_back(g, each, moves, sizes) for each in (grad, rest[-1]))
        own = g.reshape(_places(g, x.shape, rank), (*x.shape, *[ONE] * rank))
        return g.cast(_over_windows(g, g.map("where", g.map("eq", winners, own), shares, 0), "sum", rank), out.dtype)

    return lower


def _divisor(g: Builder, moves: list[Slide], sizes: Shape, counts: Shape, dtype: str, *rest: Any) -> Node:
    """How many elements each window averages."""
    ceil_mode, counts_padding, override = rest
    if override:
        return g.fill((), override, dtype)
    found = g.fill((), 1, dtype)
    for axis, (move, size, count) in enumerate(zip(moves, sizes, counts, strict=True)):
        if not ceil_mode and (counts_padding or not move.padding):
            found = g.map("mul", found, move.length)
            continue
        start = g.map("sub", g.map("mul", g.iota((count,), 0), move.stride), move.padding)
        stop = g.map("min", g.map("add", start, move.length), size + move.padding if counts_padding else size)
        length = g.map("sub", stop, start if counts_padding else g.map("max", start, 0))
        found = g.map("mul", found, g.along(length, axis, len(moves)))
    return found


def _avg_pool(rank: int) -> Callable[..., Node]:
    def lower(
        g: Builder, out: Result, x: Node, lengths: Any, stride: Any = (), padding: Any = (0,), *rest: Any
    ) -> Node:
        moves, counts = _moves(g, rank, lengths, stride, padding), out.shape[-rank:]
        total = _over_windows(g, windows(g, x, moves, counts, 0, any(rest[:1])), "sum", rank, _is_serial(moves))
        return g.cast(
            g.map("truediv", total, _divisor(g, moves, x.shape[-rank:], counts, total.dtype, *rest)), out.dtype
        )

    return lower


def _avg_pool_backward(rank: int) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, grad: Node, x: Node, *rest: Any) -> Node:
        moves, sizes, dtype = _moves(g, rank, *rest[:3]), x.shape[-rank:], wide(grad.dtype)
        shares = g.map("truediv", grad, _divisor(g, moves, sizes, grad.shape[-rank:], dtype, *rest[3:]), dtype=dtype)
        return g.cast(_over_windows(g, windows_back(g, shares, moves, sizes), "sum", rank), out.dtype)

    return lower


def _bins(g: Builder, x: Node, axis: int, count: Size) -> tuple[Node, Node]:
    """The weights that average an axis into so many bins, as a dense [bins, size]; and which of them count."""
    size = x.shape[axis]
    bins, at = g.iota((count, size), 0), g.iota((count, size), 1)
    start = g.map("floordiv", g.map("mul", bins, size), count)
    stop = g.map("floordiv", g.map("add", g.map("mul", g.map("add", bins, 1), size), count - 1), count)
    inside = g.map("and", g.map("ge", at, start), g.map("lt", at, stop))
    return g.map("truediv", 1, g.map("sub", stop, start), dtype=wide(x.dtype)), inside


def _mixed(g: Builder, x: Node, axis: int, weights: Node, inside: Node) -> Node:
    shape = resized((ONE,) * len(x.shape), axis, *weights.shape)
    terms = g.map("mul", g.reshape(weights, shape), g.unsqueeze(x, axis))
    total = g.reduce(g.map("where", g.reshape(inside, shape), terms, 0), "sum", [axis + 1])
    return g.reshape(total, resized(x.shape, axis, weights.shape[0]))


def _adaptive_avg_pool(g: Builder, out: Result, x: Node, counts: Any) -> Node:
    axes = range(len(x.shape) - len(counts), len(x.shape))
    if any(x.shape[axis].hint % out.shape[axis].hint for axis in axes):
        for axis in reversed(axes):
            x = _mixed(g, x, axis, *_bins(g, x, axis, out.shape[axis]))
        return g.cast(x, out.dtype)
    pairs = [(out.shape[axis], g.sizes.exact(x.shape[axis], out.shape[axis], "bin_size")) for axis in axes]
    bins = g.reshape(x, (*x.shape[: axes[0]], *(size for pair in pairs for size in pair)))
    total = g.reduce(bins, "sum", range(axes[0] + 1, len(bins.shape), 2))
    return g.reshape(g.cast(g.map("truediv", total, product(size for _, size in pairs)), out.dtype), out.shape)


def _adaptive_avg_pool_backward(rank: int) -> Callable[..., Node]:
    def lower(g: Builder, out: Result, grad: Node, x: Node) -> Node:
        for axis in range(len(x.shape) - rank, len(x.shape)):
            grad = _mixed(g, grad, axis, *map(g.transpose, _bins(g, x, axis, grad.shape[axis])))
        return g.cast(grad, out.dtype)

    return lower


for _rank in (2, 3):
    LOWERINGS[f"max_pool{_rank}d_with_indices"] = _max_pool(_rank)
    LOWERINGS[f"max_pool{_rank}d_with_indices_backward"] = _max_pool_backward(_rank)
    LOWERINGS[f"avg_pool{_rank}d"] = _avg_pool(_rank)
    LOWERINGS[f"avg_pool{_rank}d_backward"] = _avg_pool_backward(_rank)
    LOWERINGS[f"_adaptive_avg_pool{_rank}d"] = _adaptive_avg_pool
    LOWERINGS[f"_adaptive_avg_pool{_rank}d_backward"] = _adaptive_avg_pool_backward(_rank)
