"""Views, and ops that only move elements about."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.table import INVERSES, LOWERINGS, Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder, resized
from translate.compiler.graph.graph import Node, replaced
from translate.compiler.graph.index import ORIGIN, Position, divide
from translate.compiler.graph.scalars import rounded
from translate.compiler.graph.sizes import ONE, ZERO, Size
from translate.compiler.ir import dtypes

_PRIM_RESHAPES = ("view_of", "split_dim", "collapse_view", "reshape")
_RESHAPES = ("view", "_unsafe_view", "_reshape_alias", "unsqueeze", "alias", "detach", "lift_fresh", *_PRIM_RESHAPES)
LOWERINGS |= dict.fromkeys(_RESHAPES, lambda g, out, x, *_, **__: g.reshape(x, out.shape))
INVERSES |= dict.fromkeys((*_RESHAPES, "squeeze"), lambda g, old, new, *_, **__: g.reshape(new, old.shape))
LOWERINGS |= {"permute": lambda g, out, x, order: g.permute(x, order), "t": lambda g, out, x: g.transpose(x, 0, -1)}
LOWERINGS["transpose"] = lambda g, out, x, a, b=None: g.permute(x, a) if b is None else g.transpose(x, a, b)
INVERSES |= {
    "t": lambda g, old, new: g.transpose(new, 0, -1),
    "transpose": lambda g, old, new, a, b: g.transpose(new, a, b),
}
INVERSES["permute"] = lambda g, old, new, order: g.permute(
    new, sorted(range(len(order)), key=lambda n: order[n] % len(order))
)
LOWERINGS["expand"] = lambda g, out, x, *_, **__: g.expand(x, out.shape)


@lowers("squeeze")
def _squeeze(g: Builder, out: Result, x: Node, axes: Any = None) -> Node:
    if axes is None:
        axes = list(range(len(x.shape)))
    named = axes if isinstance(axes, list) else [axes]
    g.sizes.require(*(f"{x.shape[axis]} != 1" for axis in named if x.shape and x.shape[axis].literal is None))
    return g.reshape(x, out.shape)


@lowers("broadcast_in_dim")
def _broadcast_in_dim(g: Builder, out: Result, x: Node, shape: Any, axes: list[int]) -> Node:
    sizes = dict(zip(axes, x.shape, strict=True))
    return g.expand(g.reshape(x, [sizes.get(axis, ONE) for axis in range(len(out.shape))]), out.shape)


def _position(g: Builder, index: Size | int | None, size: Size) -> Size:
    """Where a slice starts. A negative index counts from the end, and stops at 0."""
    at = Size.of(index or 0)
    at = at + size if at.hint < 0 else at
    return at if g.sizes.at_most(ZERO, at) else ZERO


@lowers("slice")
def _slice(g: Builder, out: Result, x: Node, axis: int = 0, start: Any = None, stop: Any = None, step: Any = 1) -> Node:
    axis %= len(x.shape)
    start = _position(g, start, x.shape[axis])
    step = g.sizes.fixed(step)
    if out.shape[axis].literal:  # torch would have given fewer of a shorter axis
        g.sizes.at_most(start + (out.shape[axis] - 1) * step + 1, x.shape[axis])
    return g.slice(x, axis, start, out.shape[axis], step)


@lowers("select")
def _select(g: Builder, out: Result, x: Node, axis: int, index: Any) -> Node:
    axis %= len(x.shape)
    at = _position(g, index, x.shape[axis])
    g.sizes.at_most(at + 1, x.shape[axis])
    return g.reshape(g.slice(x, axis, at, ONE), out.shape)


def _spread(g: Builder, part: Node, axis: int, start: Any, step: Any, size: Size) -> Node:
    """A slice's elements at their places along an axis, with zeros between."""
    return g.pad(g.dilate(part, axis, g.sizes.fixed(step)), axis, _position(g, start, size), size)


def _with_slice(
    g: Builder, old: Node, new: Node, axis: int = 0, start: Any = None, stop: Any = None, step: Any = 1
) -> Node:
    axis %= len(old.shape)
    ones = g.fill(resized((ONE,) * len(old.shape), axis, new.shape[axis]), True, "bool")
    inside, values = (_spread(g, each, axis, start, step, old.shape[axis]) for each in (ones, new))
    return g.map("where", inside, values, old, dtype=old.dtype)


def _with_select(g: Builder, old: Node, new: Node, axis: int, index: Any) -> Node:
    return _with_slice(g, old, g.unsqueeze(new, axis % len(old.shape)), axis, index)


INVERSES |= {"slice": _with_slice, "select": _with_select}
LOWERINGS["slice_scatter"] = lambda g, out, *args, **options: _with_slice(g, *args, **options)
LOWERINGS["select_scatter"] = lambda g, out, *args: _with_select(g, *args)


@lowers("slice_backward")
def _slice_backward(
    g: Builder, out: Result, grad: Node, shape: Any, axis: int, start: Any, stop: Any, step: Any
) -> Node:
    return _spread(g, grad, axis % len(out.shape), start, step, out.shape[axis])


@lowers("select_backward")
def _select_backward(g: Builder, out: Result, grad: Node, shape: Any, axis: int, index: Any) -> Node:
    return _slice_backward(g, out, g.unsqueeze(grad, axis % len(out.shape)), shape, axis, index, None, 1)


@lowers("flip", "rev")
def _flip(g: Builder, out: Result, x: Node, axes: list[int]) -> Node:
    if not x.shape:
        return x
    for axis in axes:
        x = g.flip(x, axis % len(x.shape))
    return x


@lowers("cat")
def _cat(g: Builder, out: Result, parts: list[Node], axis: int = 0) -> Node:
    axis %= len(out.shape)
    parts = [g.cast(part, out.dtype) for part in parts if ZERO not in part.shape]
    if len(parts) == 1:
        return parts[0]
    if rotated := _rotated(g, parts, axis):
        return rotated
    # A list that grows layer by layer is joined from its last form, so that one kernel serves every layer.
    earlier = g.joined.get((axis, *parts[:-1]))
    args = [g.keep(earlier), parts[-1]] if earlier else parts
    return g.joined.setdefault((axis, *parts), g.make(graph.Concat, out.shape, out.dtype, *args, axis=axis))


def _rotated(g: Builder, parts: list[Node], axis: int) -> Node | None:
    """The two ends of one tensor trade places, and one may change its sign. Each element then takes only one load."""
    ends = [part.args[0] if isinstance(part, graph.Map) and part.op == "neg" else part for part in parts]
    if len(ends) != 2 or not all(isinstance(each, graph.View) and each.kind == "slice" for each in ends):
        return None
    whole, (rest, shift) = ends[0].args[0], (each.shape[axis] for each in ends)
    size, two = whole.shape[axis], Size.of(2)
    if rest + shift != size or ends != [g.slice(whole, axis, shift, rest), g.slice(whole, axis, ZERO, shift)]:
        return None

    def source(at: Position) -> Position:
        half, inside = divide(at[axis], shift, two) if rest == shift else (ORIGIN, at[axis])
        if rest != shift or any(inside.parts()):
            return replaced(at, axis, divide(at[axis] + shift, size, two)[1])
        return replaced(at, axis, divide(half + ONE, two, two)[1] * shift + inside)  # each half stays one run

    rolled = g.view(whole, whole.shape, "roll", source, (axis, shift))
    first, second = (rolled if end is part else g.map("neg", rolled) for end, part in zip(ends, parts, strict=True))
    return first if first is second else g.map("where", g.map("lt", g.iota(whole.shape, axis), rest), first, second)


@lowers("constant_pad_nd")
def _pad(g: Builder, out: Result, x: Node, amounts: list[Any], value: Any = 0) -> Node:
    if not isinstance(value, int | float):
        raise Unsupported("padding needs a plain number", "T102")
    value = rounded(value, x.dtype) if x.dtype in dtypes.HALVES else value
    for axis, before in zip(reversed(range(len(x.shape))), amounts[::2], strict=False):
        x = g.pad(x, axis, Size.of(before), out.shape[axis], value)
    return x


@lowers("unfold")
def _unfold(g: Builder, out: Result, x: Node, axis: int, size: int, step: int) -> Node:
    return g.windows(x, axis % len(x.shape), out.shape[axis % len(x.shape)], size, step)


@lowers("diagonal")
def _diagonal(g: Builder, out: Result, x: Node, offset: int = 0, a: int = 0, b: int = 1) -> Node:
    rank = len(x.shape)
    moved = g.permute(x, [*(axis for axis in range(rank) if axis not in (a % rank, b % rank)), a, b])

    def source(at: Position) -> Position:
        return replaced(at, len(at) - 1, at[-1] + Size.of(max(-offset, 0)), at[-1] + Size.of(max(offset, 0)))

    return g.view(moved, out.shape, "diagonal", source, offset)


@lowers("repeat")
def _repeat(g: Builder, out: Result, x: Node, counts: list[Any]) -> Node:
    sizes = (ONE,) * (len(counts) - len(x.shape)) + x.shape
    spaced = g.reshape(x, [each for size in sizes for each in (ONE, size)])
    pairs = zip(counts, sizes, strict=True)
    return g.reshape(g.expand(spaced, tuple(each for n, size in pairs for each in (Size.of(n), size))), out.shape)


def _triangle(op: str) -> Any:
    def lower(g: Builder, out: Result, x: Node, diagonal: Any = 0) -> Node:
        inside = g.map(op, g.map("sub", g.iota(x.shape, -1), g.iota(x.shape, -2)), diagonal)
        return inside if isinstance(x, graph.Fill) and x.value is True else g.map("where", inside, x, 0)

    return lower


LOWERINGS |= {"tril": _triangle("le"), "triu": _triangle("ge")}
